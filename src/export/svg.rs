//! The steps beside the picture, for each process of a script, as the screen draws them.

use crate::script::Script;
use crate::ui;
use anyhow::Result;
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};

/// A cell's size, and the margin, in pixels.
const WIDTH: usize = 9;
const HEIGHT: usize = 18;
const MARGIN: usize = 10;
const BACKGROUND: &str = "#161616";

fn colour(colour: Color) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        Color::Indexed(index @ 16..232) => [(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level),
        Color::Indexed(index @ 232..) => [8 + 10 * (index - 232); 3],
        _ => [0xe4; 3],
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn escaped(text: &str) -> String {
    crate::text::clean(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Cells that look alike, from this pixel on.
fn run(cells: &[(usize, &Cell)], x: usize, y: usize) -> String {
    let (cell, text): (_, String) = (cells[0].1, cells.iter().map(|(_, cell)| cell.symbol()).collect());
    let width = WIDTH * unicode_width::UnicodeWidthStr::width(&*text);
    let mut fill = colour(cell.fg);
    let mut svg = String::new();
    if cell.modifier.contains(Modifier::REVERSED) {
        svg = format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{HEIGHT}" fill="{fill}"/>"#);
        fill = BACKGROUND.to_owned();
    }
    if !text.trim().is_empty() {
        let bold = if cell.modifier.contains(Modifier::BOLD) { r#" font-weight="bold""# } else { "" };
        let struck =
            if cell.modifier.contains(Modifier::CROSSED_OUT) { r#" text-decoration="line-through""# } else { "" };
        svg += &format!(
            r#"<text x="{x}" y="{}" textLength="{width}" fill="{fill}"{bold}{struck}>{}</text>"#,
            y + 14,
            escaped(&text)
        );
    }
    svg
}

fn buffer(buffer: &Buffer, left: usize, top: usize) -> String {
    let mut svg = String::new();
    for (row, cells) in ui::rows(buffer).iter().enumerate() {
        for alike in cells.chunk_by(|(_, a), (_, b)| (a.fg, a.modifier) == (b.fg, b.modifier)) {
            svg += &run(alike, MARGIN + WIDTH * (left + alike[0].0), MARGIN + HEIGHT * (top + row));
        }
        svg.push('\n');
    }
    svg
}

pub fn write(script: &Script) -> Result<String> {
    let title = escaped(script.title.as_ref().unwrap_or(&script.name));
    let mut body = String::new();
    let mut columns = 0;
    let mut rows = 1;
    for still in ui::stills(script)? {
        body += &buffer(&still.steps, 0, rows);
        body += &buffer(&still.picture, still.steps.area.width.into(), rows);
        columns = usize::from(still.steps.area.width + still.picture.area.width);
        rows += usize::from(still.steps.area.height.max(still.picture.area.height));
    }
    let width = 2 * MARGIN + WIDTH * columns;
    let height = 2 * MARGIN + HEIGHT * rows;
    let ink = colour(Color::Reset);
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono,Menlo,monospace" font-size="15" xml:space="preserve">
<title>{title}</title>
<rect width="{width}" height="{height}" rx="6" fill="{BACKGROUND}"/>
<text x="{MARGIN}" y="22" fill="{ink}" font-weight="bold">{title} (driver model)</text>
{body}</svg>
"#
    ))
}
