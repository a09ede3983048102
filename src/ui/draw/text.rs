//! Fitting styled text into a width.

use super::Lines;
use crate::ui::theme::{faint, plain, styled};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthChar;

pub fn spaces(count: usize) -> Span<'static> {
    plain(" ".repeat(count))
}

/// Returns the span, with spaces after it up to a width.
pub fn padded(span: Span<'static>, width: usize) -> Vec<Span<'static>> {
    let rest = spaces(width.saturating_sub(span.width()));
    vec![span, rest]
}

/// Returns the line, or as much of it as fits before an ellipsis.
pub fn cut(mut line: Line<'static>, width: u16) -> Line<'static> {
    if line.width() <= width.into() {
        return line;
    }
    let mut room = usize::from(width).saturating_sub(1);
    for span in std::mem::take(&mut line.spans) {
        let mut kept = String::new();
        for letter in span.content.chars() {
            let Some(left) = room.checked_sub(letter.width().unwrap_or(0)) else { break };
            kept.push(letter);
            room = left;
        }
        let is_whole = kept.len() == span.content.len();
        line.spans.push(Span::styled(kept, span.style));
        if !is_whole {
            break;
        }
    }
    line.spans.push(faint("…"));
    line
}

/// Breaks `text` into lines, after a label on the first and an indent as wide on the others.
pub fn wrap(label: Span<'static>, text: &str, style: Style, width: u16) -> Lines {
    let indent = label.width();
    let text = crate::text::clean(text);
    let options = textwrap::Options::new(usize::from(width).saturating_sub(indent).max(8))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut start = Some(label);
    let mut lines = Vec::new();
    for part in textwrap::wrap(&text, options) {
        lines.push(Line::from(vec![start.take().unwrap_or(spaces(indent)), styled(part, style)]));
    }
    lines
}

/// Like `wrap`, for a text that begins with a word in a style of its own.
pub fn wrap_with_lead(label: Span<'static>, lead: Span<'static>, rest: &str, style: Style, width: u16) -> Lines {
    let mut lines = wrap(label, &format!("{}{rest}", lead.content), style, width);
    // A lead that is too long for the first line keeps the style of the rest.
    if let Some(first) = lines.first_mut()
        && let Some(after) = first.spans[1].content.get(lead.content.len()..)
    {
        let after = styled(after, style);
        first.spans.splice(1.., [lead, after]);
    }
    lines
}

pub fn paragraph(text: &str, style: Style, width: u16) -> Lines {
    wrap(plain(""), text, style, width)
}

/// Pieces in a row, `gap` apart, that go on in indented lines where the width ends. A piece is never split.
pub fn flow(pieces: Lines, gap: usize, indent: usize, width: u16) -> Lines {
    let mut lines: Lines = Vec::new();
    for mut piece in pieces {
        match lines.last_mut() {
            None => lines.push(piece),
            Some(line) if line.width() + gap + piece.width() <= width.into() => {
                line.spans.push(spaces(gap));
                line.spans.append(&mut piece.spans);
            }
            Some(_) => {
                piece.spans.insert(0, spaces(indent));
                lines.push(piece);
            }
        }
    }
    lines
}
