//! What the watched program has printed.

use crate::ui::draw::text::paragraph;
use crate::ui::draw::{Canvas, Lines};
use crate::ui::navigation::Panel;
use crate::ui::program::Program;
use crate::ui::tables::Cursor;
use crate::ui::theme::plain;
use ratatui::layout::Rect;
use ratatui::style::Style;

/// The cursor's row is the number of lines up from the end.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, program: &Program, cursor: &Cursor) {
    let mut printed = program.output.lines();
    let all = printed.len() as u64;
    printed.retain(|line| cursor.filter.is_empty() || cursor.filter.keeps(&line.to_lowercase()));
    let inside =
        canvas.panel(area, Panel::Output, plain("Output"), &cursor.filter.count(printed.len() as u64, all, "line"));
    let height = usize::from(inside.height);
    let end = printed.len().saturating_sub(cursor.row).max(height.min(printed.len()));
    let mut lines: Lines = Vec::new();
    for line in &printed[end.saturating_sub(height)..end] {
        lines.extend(paragraph(line, Style::new(), inside.width));
    }
    let hidden = lines.len().saturating_sub(height);
    canvas.lines(inside, lines.into_iter().skip(hidden));
}
