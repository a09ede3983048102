//! The calls that ctxtop has skipped or made again in the whole run, and what that has cost.

use crate::report::overruled;
use crate::ui::draw::text::paragraph;
use crate::ui::draw::{Canvas, Lines, cells, inner_width, take_bottom};
use crate::ui::program::Program;
use crate::ui::theme::FAINT;
use ratatui::layout::Rect;
use ratatui::style::Style;

/// Takes its rows off the bottom of the area, if anything has been overruled.
pub fn draw(canvas: &mut Canvas<'_>, area: &mut Rect, program: &Program) {
    let width = inner_width(area.width);
    let most = (area.height / 3).max(3);
    let mut brief = Lines::new();
    let mut whole = Lines::new();
    for ruling in overruled::rulings(program.latest()) {
        let sentence = paragraph(&overruled::sentence(&ruling), Style::new(), width);
        brief.extend(sentence.clone());
        whole.extend(sentence);
        whole.extend(paragraph(overruled::cost(&ruling), FAINT, width));
    }
    let lines = if cells(whole.len() + 2) <= most { whole } else { brief };
    if !lines.is_empty() {
        canvas.text_frame(take_bottom(area, cells(lines.len() + 2).min(most)), "Overruled by ctxtop", lines);
    }
}
