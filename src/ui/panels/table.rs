//! Rows under a header, in columns that share the width.

use crate::ui::action::Action;
use crate::ui::draw::text::{cut, paragraph};
use crate::ui::draw::{Canvas, Lines, cells};
use crate::ui::navigation::Panel;
use crate::ui::tables::{Column, Listing};
use crate::ui::theme::{ACCENT, FAINT, MARKED, STRONG, styled};
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Color;
use ratatui::text::Line;
use ratatui::widgets::{HighlightSpacing, Row, StatefulWidget, Table, TableState};
use std::ops::Range;

const POINTER: &str = "▶";
/// The last column gives way down to this, before the others do.
const LAST_AT_LEAST: u16 = 20;

/// Returns which of `count` rows to show in `height`, with the chosen one in the middle.
pub fn window(count: usize, chosen: usize, height: u16) -> Range<usize> {
    let height = usize::from(height);
    let first = chosen.saturating_sub(height / 2).min(count.saturating_sub(height));
    first..count.min(first + height)
}

fn widths(header: &Lines, rows: &[Lines], room: u16, gap: u16) -> Vec<u16> {
    let mut widths = vec![0; header.len()];
    for row in rows.iter().chain([header]) {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cells(cell.width()).min(room).max(*width);
        }
    }
    let room = room.saturating_sub(gap * cells(header.len() - 1));
    while widths.iter().map(|width| u32::from(*width)).sum::<u32>() > room.into() {
        let widest = (0..widths.len()).max_by_key(|at| widths[*at]).unwrap_or(0);
        let last = widths.len() - 1;
        let narrowed = if widths[last] > LAST_AT_LEAST { last } else { widest };
        widths[narrowed] -= 1;
    }
    widths
}

/// Draws the header and the rows, and returns where each column's heading is.
pub fn rows(
    canvas: &mut Canvas<'_>,
    area: Rect,
    panel: Panel,
    header: Lines,
    rows: Vec<Lines>,
    chosen: Option<usize>,
) -> Vec<Rect> {
    let needed: u32 = widths(&header, &rows, 1000, 0).iter().map(|width| u32::from(*width) + 2).sum();
    let gap = if area.width >= 100 || needed <= area.width.into() { 2 } else { 1 };
    let widths = widths(&header, &rows, area.width.saturating_sub(1), gap);
    let fitted = |row: Lines| Row::new(row.into_iter().zip(&widths).map(|(cell, width)| cut(cell, *width)));
    let highlight = if canvas.focus == panel { MARKED.fg(Color::Reset) } else { STRONG };
    let table = Table::new(rows.into_iter().map(fitted), widths.iter().copied().map(Constraint::Length))
        .header(fitted(header))
        .column_spacing(gap)
        .highlight_symbol(POINTER)
        .highlight_spacing(HighlightSpacing::Always)
        .row_highlight_style(highlight);
    table.render(area, canvas.buffer, &mut TableState::new().with_selected(chosen));
    let mut x = area.x + 1;
    let mut headings = Vec::new();
    for width in widths {
        headings.push(Rect { x, y: area.y, width, height: 1 }.intersection(area));
        x += width + gap;
    }
    headings
}

fn aligned(line: Line<'static>, column: Column) -> Line<'static> {
    match column {
        Column::Text(_) => line,
        Column::Number(_) => line.right_aligned(),
    }
}

/// `if_empty` is said where there is no row.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, panel: Panel, title: &str, listing: &Listing, if_empty: &str) {
    let inside = canvas.panel(area, panel, styled(title, STRONG), &listing.count);
    if listing.rows.is_empty() {
        let words = if listing.is_filtered { "Nothing matches. Esc shows all." } else { if_empty };
        return canvas.lines(inside, paragraph(words, FAINT, inside.width));
    }
    // A narrow table keeps what and whose, and leaves the rest to its own page.
    let columns = if panel == Panel::Resources && inside.width < 60 { &listing.columns[..3] } else { listing.columns };
    let mut header = Vec::new();
    for (at, column) in columns.iter().enumerate() {
        let arrow = match listing.order {
            Some(order) if order.column == at && order.reversed == matches!(column, Column::Text(_)) => "▼",
            Some(order) if order.column == at => "▲",
            _ => "",
        };
        header.push(aligned(styled(format!("{}{arrow}", column.name()), ACCENT).into(), *column));
    }
    let shown = window(listing.rows.len(), listing.chosen, inside.height.saturating_sub(1));
    let mut lines = Vec::new();
    for (at, place) in shown.clone().zip(inside.rows().skip(1)) {
        let cells = listing.rows[at].cells.iter().zip(columns);
        lines.push(cells.map(|(cell, column)| aligned(cell.line.clone(), *column)).collect());
        canvas.drawn.hits.push((place, Action::Pick(panel, at)));
    }
    let headings = rows(canvas, inside, panel, header, lines, listing.chosen.checked_sub(shown.start));
    for (column, heading) in headings.into_iter().enumerate() {
        canvas.drawn.hits.push((heading, Action::SortBy(panel, column)));
    }
}
