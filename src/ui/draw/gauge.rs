//! A bar as long as a capacity, filled in true proportion.

use super::Canvas;
use super::graph::{Shade, fill};
use crate::ui::theme::{faint, styled};
use ratatui::style::Style;
use ratatui::text::Span;

const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// The parts follow each other. A cell has the colour of the part at its middle, and only nothing is empty.
pub fn bar(canvas: &Canvas<'_>, parts: &[(u64, Style, Shade)], capacity: u64, width: usize) -> Vec<Span<'static>> {
    let mut eighths = Vec::new();
    let mut sum = 0u128;
    for (part, (size, ..)) in parts.iter().enumerate() {
        sum += u128::from(*size);
        let length = (sum * 8 * width as u128 / u128::from(capacity.max(1))).max((sum > 0).into());
        eighths.resize(length.min(8 * width as u128) as usize, part);
    }
    let mut spans = Vec::new();
    for cell in eighths.chunks(8) {
        let part = cell[cell.len() / 2];
        let (_, style, shade) = parts[part];
        let is_whole = cell.len() == 8 || shade == Shade::Faint;
        spans.push(styled(if is_whole { fill(canvas, part, shade) } else { EIGHTHS[cell.len()] }, style));
    }
    spans.push(faint("·".repeat(width - spans.len())));
    spans
}
