//! The README's animation is the real screen. `CTXTOP_REDRAW=1 cargo test` draws `docs/screen.svg` again.

use super::stopping::Reset;
use super::*;
use crate::ui::svg;

const COLUMNS: u16 = 110;
const ROWS: u16 = 36;
const LESSON_STEPS: usize = 8;
const SECONDS_EACH: i32 = 3;

fn frame(driver: &mut Driver) -> String {
    svg::cells(&driver.buffer(COLUMNS, ROWS, FULL), 0, 0)
}

fn lesson_frames() -> Vec<String> {
    let mut driver = Driver::lesson("primary-basics");
    let mut frames = Vec::new();
    for _ in 0..LESSON_STEPS {
        driver = driver.keys(" ");
        frames.push(frame(&mut driver));
    }
    frames
}

/// Shows a real program that is stopped before a reset, and finishes once that is skipped.
///
/// Up to the reset, the events are a recording's. The skip, the output and the exit are written here.
fn program_frames() -> Vec<String> {
    let reset = Reset::recorded();
    let mut driver = reset.running();
    let running = frame(&mut driver);
    driver = driver.given(&reset.question());
    let stopped = frame(&mut driver);
    driver = driver.keys("s").given(&reset.skipped());
    let skipped = frame(&mut driver);
    driver.app.receive(Message::Output(b"cupy: expected 18, got 18.0\ntorch: expected 9, got 9.0\n".to_vec()));
    let finished = frame(&mut driver.given(&reset.ending()));
    // The stop has most to read, so it lasts twice as long.
    vec![running, stopped.clone(), stopped, skipped, finished]
}

#[test]
fn the_animation_is_the_real_screen() {
    let frames = [lesson_frames(), program_frames()].concat();
    let count = frames.len() as i32;
    let mut body = format!(
        "<style>g{{opacity:0;animation:show {}s step-end infinite}}g:last-child{{opacity:1}}\
         @keyframes show{{0%{{opacity:1}}{:.3}%,to{{opacity:0}}}}</style>\n",
        SECONDS_EACH * count,
        100.0 / f64::from(count)
    );
    for (at, cells) in (0..).zip(frames) {
        body += &format!("<g style=\"animation-delay:{}s\">{cells}</g>\n", SECONDS_EACH * (at - count));
    }
    let title = "ctxtop play primary-basics, then ctxtop watch --stop harm";
    let drawn = svg::document(title, COLUMNS.into(), ROWS.into(), &body);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/screen.svg");
    if std::env::var_os("CTXTOP_REDRAW").is_some() {
        std::fs::write(path, &drawn).unwrap();
    }
    assert!(drawn == std::fs::read_to_string(path).unwrap(), "the screen has changed: set CTXTOP_REDRAW=1");
}
