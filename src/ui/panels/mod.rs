//! One file for each panel, and the canvas on which they draw.

pub mod bars;
pub mod benches;
pub mod findings;
pub mod gpus;
pub mod home;
pub mod log;
pub mod memory;
pub mod output;
pub mod overlay;
pub mod processes;
pub mod script;
pub mod state;
pub mod story;

use super::keys::Action;
use super::theme::{FAINT, MARKED, STRONG, faint, plain, styled};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

pub type Lines = Vec<Line<'static>>;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub hits: Vec<(Rect, Action)>,
}

/// `text` broken into lines, after a label on the first and an indent as wide on the others.
pub fn wrap(label: Span<'static>, text: &str, style: Style, width: u16) -> Lines {
    let indent = label.width();
    let text = crate::text::clean(text);
    let options = textwrap::Options::new(usize::from(width).saturating_sub(indent).max(8))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut start = Some(label);
    textwrap::wrap(&text, options)
        .into_iter()
        .map(|part| Line::from(vec![start.take().unwrap_or_else(|| plain(" ".repeat(indent))), styled(part, style)]))
        .collect()
}

impl Canvas<'_> {
    /// A line that does not fit ends with an ellipsis.
    pub fn lines(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
        let area = area.intersection(self.buffer.area);
        for (row, line) in area.rows().zip(lines).filter(|_| area.width > 0) {
            self.buffer.set_line(row.x, row.y, &line, row.width);
            if line.width() > row.width.into() {
                self.buffer.set_string(row.right() - 1, row.y, "…", FAINT);
            }
        }
    }

    /// Draws a rule with a title, and returns the area beneath it.
    pub fn title(&mut self, area: Rect, title: &str, focused: bool) -> Rect {
        let title = styled(format!(" {title} "), if focused { MARKED } else { STRONG });
        let rule = "─".repeat(usize::from(area.width).saturating_sub(title.width() + 1));
        self.lines(area, [Line::from(vec![faint("─"), title, faint(rule)])]);
        Rect { y: area.y + area.height.min(1), height: area.height.saturating_sub(1), ..area }
    }

    /// What does not fit is counted in the title.
    pub fn panel(&mut self, area: Rect, title: &str, lines: Lines) {
        let hidden = (lines.len() + 1).saturating_sub(area.height.into());
        let inside =
            self.title(area, &if hidden > 0 { format!("{title}, +{hidden} lines") } else { title.to_owned() }, false);
        self.lines(inside, lines);
    }

    /// Rows that can be chosen. `chosen` is the list's number for clicks, and the chosen row.
    pub fn list(&mut self, area: Rect, title: &str, lines: Lines, (list, chosen): (usize, usize), focused: bool) {
        let overflows = lines.len() >= area.height.into();
        let inside = self.title(
            area,
            &if overflows && !lines.is_empty() {
                format!("{title} ({}/{})", chosen + 1, lines.len())
            } else {
                title.to_owned()
            },
            focused,
        );
        self.choices(inside, lines, (list, chosen));
    }

    pub fn choices(&mut self, area: Rect, lines: Lines, (list, chosen): (usize, usize)) {
        let first =
            chosen.saturating_sub(usize::from(area.height) / 2).min(lines.len().saturating_sub(area.height.into()));
        for (row, (at, mut line)) in area.rows().zip(lines.into_iter().enumerate().skip(first)) {
            line.spans.insert(0, styled(if at == chosen { "▶ " } else { "  " }, STRONG));
            self.lines(row, [line]);
            self.hits.push((row, Action::Pick(list, at)));
        }
    }
}
