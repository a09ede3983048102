//! Draws the screen's cells as SVG.

use super::draw::rows;
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

/// A cell's size, the margin, and the distance from a cell's top to its text's baseline, in pixels.
const WIDTH: usize = 9;
const HEIGHT: usize = 18;
const MARGIN: usize = 10;
const BASELINE: usize = 14;
const BACKGROUND: &str = "#161616";

/// Converts a colour of the 256-colour palette, whose 6 by 6 by 6 cube is followed by 24 greys.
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

/// Returns how many eighths of its cell a graph's block fills. Blocks become rectangles, since fonts leave gaps.
fn eighths(cell: &Cell) -> Option<usize> {
    Some(["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"].iter().position(|block| *block == cell.symbol())? + 1)
}

fn look_alike(a: &Cell, b: &Cell) -> bool {
    a.fg == b.fg && a.bg == b.bg && a.modifier == b.modifier && eighths(a) == eighths(b)
}

fn rectangle(x: usize, y: usize, width: usize, height: usize, fill: &str) -> String {
    format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#)
}

/// Draws a text that looks like `cell` throughout, with its top left corner at this pixel.
fn run(text: &str, cell: &Cell, x: usize, y: usize) -> String {
    let width = WIDTH * text.width();
    let mut ink = colour(cell.fg);
    let mut svg = String::new();
    if cell.modifier.contains(Modifier::REVERSED) {
        svg += &rectangle(x, y, width, HEIGHT, &ink);
        ink = BACKGROUND.to_owned();
    } else if cell.bg != Color::Reset {
        svg += &rectangle(x, y, width, HEIGHT, &colour(cell.bg));
    }
    if let Some(eighths) = eighths(cell) {
        let height = HEIGHT * eighths / 8;
        svg += &rectangle(x, y + HEIGHT - height, width, height, &ink);
    } else if !text.trim().is_empty() {
        let bold = if cell.modifier.contains(Modifier::BOLD) { r#" font-weight="bold""# } else { "" };
        let struck =
            if cell.modifier.contains(Modifier::CROSSED_OUT) { r#" text-decoration="line-through""# } else { "" };
        let y = y + BASELINE;
        svg += &format!(
            r#"<text x="{x}" y="{y}" textLength="{width}" fill="{ink}"{bold}{struck}>{}</text>"#,
            escaped(text)
        );
    }
    svg
}

/// Draws a buffer with its top left corner at this column and row of the picture.
pub fn cells(buffer: &Buffer, left: usize, top: usize) -> String {
    let mut svg = String::new();
    for (row, cells) in rows(buffer).iter().enumerate() {
        for alike in cells.chunk_by(|(_, a), (_, b)| look_alike(a, b)) {
            let (column, first) = alike[0];
            let text: String = alike.iter().map(|(_, cell)| cell.symbol()).collect();
            svg += &run(&text, first, MARGIN + WIDTH * (left + column), MARGIN + HEIGHT * (top + row));
        }
        svg.push('\n');
    }
    svg
}

/// Draws a heading in the picture's first row.
pub fn heading(text: &str) -> String {
    let mut look = Cell::default();
    look.modifier = Modifier::BOLD;
    run(text, &look, MARGIN, MARGIN)
}

/// Returns a whole document, with a background of this many columns and rows behind `body`.
pub fn document(title: &str, columns: usize, rows: usize, body: &str) -> String {
    let width = 2 * MARGIN + WIDTH * columns;
    let height = 2 * MARGIN + HEIGHT * rows;
    let title = escaped(title);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono,Menlo,monospace" font-size="15" shape-rendering="crispEdges" xml:space="preserve">
<title>{title}</title>
<rect width="{width}" height="{height}" rx="6" fill="{BACKGROUND}"/>
{body}</svg>
"#
    )
}
