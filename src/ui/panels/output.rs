//! What the watched program has printed.

use super::Canvas;
use crate::ui::live::{Focus, Live};
use crate::ui::theme::plain;
use ratatui::layout::Rect;
use ratatui::text::Line;

/// The line as a terminal would leave it: without colour codes, and only a progress bar's last state.
fn visible(raw: &[u8]) -> String {
    let text = String::from_utf8_lossy(raw);
    let mut pieces = text.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, after)| after));
    [first].into_iter().chain(rest).collect()
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, live: &Live) {
    let inside =
        canvas.title(area, "Output (i sends a line, tab shows findings and the timeline)", live.focus == Focus::Output);
    let count = live.output.len() - usize::from(live.output.back().is_some_and(Vec::is_empty));
    let first = count.saturating_sub(usize::from(inside.height) + live.output_scroll);
    canvas.lines(inside, live.output.iter().skip(first).map(|line| Line::from(plain(visible(line)))));
}
