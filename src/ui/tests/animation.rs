//! The README's animation is the real screen. `CTXTOP_REDRAW=1 cargo test` draws `docs/screen.svg` again.

use super::*;
use crate::ui::svg;

const COLUMNS: u16 = 110;
const ROWS: u16 = 36;
const FRAMES: i32 = 8;
const SECONDS_EACH: i32 = 3;

#[test]
fn the_animation_is_the_real_screen() {
    let mut body = format!(
        "<style>g{{opacity:0;animation:show {}s step-end infinite}}g:last-child{{opacity:1}}\
         @keyframes show{{0%{{opacity:1}}12.5%,to{{opacity:0}}}}</style>\n",
        SECONDS_EACH * FRAMES
    );
    let mut driver = Driver::lesson("primary-basics");
    for frame in 0..FRAMES {
        driver = driver.keys(" ");
        let cells = svg::cells(&driver.buffer(COLUMNS, ROWS, FULL), 0, 0);
        body += &format!("<g style=\"animation-delay:{}s\">{cells}</g>\n", SECONDS_EACH * (frame - FRAMES));
    }
    let drawn = svg::document("ctxtop play primary-basics", COLUMNS.into(), ROWS.into(), &body);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/screen.svg");
    if std::env::var_os("CTXTOP_REDRAW").is_some() {
        std::fs::write(path, &drawn).unwrap();
    }
    assert!(drawn == std::fs::read_to_string(path).unwrap(), "the screen has changed: set CTXTOP_REDRAW=1");
}
