//! Colours and glyphs. Panels always draw in colour and Unicode, and the theme then takes away
//! what the terminal cannot show. No meaning rests on colour alone.

use crate::diagnose::Level;
use crate::text::clean;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

/// Mid-tones, which can be read on a light background and on a dark one.
const OWNER_COLOURS: [u8; 8] = [32, 166, 30, 133, 64, 168, 99, 136];

pub const BAD: Style = Style::new().fg(Color::Indexed(160)).add_modifier(Modifier::BOLD);
pub const WARN: Style = Style::new().fg(Color::Indexed(172)).add_modifier(Modifier::BOLD);
pub const GOOD: Style = Style::new().fg(Color::Indexed(34));
pub const FAINT: Style = Style::new().fg(Color::Indexed(244));
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
/// What the last step changed, and what is selected.
pub const MARKED: Style = Style::new().add_modifier(Modifier::REVERSED);

/// All text reaches the screen through here, so none of it can drive the terminal.
pub fn styled(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(clean(text.as_ref()).into_owned(), style)
}

pub fn plain(text: impl AsRef<str>) -> Span<'static> {
    styled(text, Style::new())
}

pub fn faint(text: impl AsRef<str>) -> Span<'static> {
    styled(text, FAINT)
}

/// An owner has the same colour in every panel and every run.
pub fn owner_style(name: &str) -> Style {
    Style::new().fg(Color::Indexed(OWNER_COLOURS[crc32fast::hash(name.as_bytes()) as usize % OWNER_COLOURS.len()]))
}

pub fn owner(name: &str) -> Span<'static> {
    styled(name, owner_style(name))
}

pub fn level_style(level: Level) -> Style {
    match level {
        Level::Broken => BAD,
        Level::Hazard => WARN,
        Level::Note => FAINT,
    }
}

/// The last `width` values as bars, scaled to `top`.
pub fn graph(values: impl DoubleEndedIterator<Item = f64>, top: f64, width: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let bars: Vec<char> =
        values.rev().take(width).map(|value| BARS[((value / top * 7.0).round() as usize).min(7)]).collect();
    bars.into_iter().rev().collect()
}

#[derive(Clone, Copy)]
pub struct Theme {
    pub colour: bool,
    pub unicode: bool,
}

fn ascii(glyph: &str) -> &'static str {
    match glyph {
        "─" | "·" | "▃" | "▄" => "-",
        "│" => "|",
        "┌" | "┐" | "└" | "┘" | "✓" => "+",
        "✗" => "x",
        "●" => "*",
        "▶" | "›" | "→" => ">",
        "←" => "<",
        "↑" => "^",
        "↓" => "v",
        "▁" => "_",
        "▂" | "…" => ".",
        "▅" | "▆" => "=",
        "▇" | "█" => "#",
        _ => "?",
    }
}

impl Theme {
    pub fn from_environment() -> Theme {
        let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        Theme {
            colour: set("NO_COLOR").is_none(),
            unicode: locale.to_lowercase().contains("utf") && set("CTXTOP_ASCII").is_none(),
        }
    }

    pub fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.colour {
                cell.set_fg(Color::Reset);
            }
            if !self.unicode && !cell.symbol().is_ascii() {
                cell.set_symbol(ascii(cell.symbol()));
            }
        }
    }
}
