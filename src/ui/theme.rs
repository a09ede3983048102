//! Colours and glyphs. Panels always draw in colour and Unicode, and the theme then takes away
//! what the terminal cannot show. No meaning rests on colour alone.

use crate::diagnose::Level;
use crate::text::clean;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

// Mid-tones, which can be read on a light background and on a dark one.
pub const BAD: Style = Style::new().fg(Color::Indexed(196)).add_modifier(Modifier::BOLD);
pub const WARN: Style = Style::new().fg(Color::Indexed(172)).add_modifier(Modifier::BOLD);
pub const GOOD: Style = Style::new().fg(Color::Indexed(34));
pub const FAINT: Style = Style::new().fg(Color::Indexed(244));
/// Frames, keys and whatever else belongs to the screen itself.
pub const ACCENT: Style = Style::new().fg(Color::Indexed(68));
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
/// What the last step changed, and what is selected.
pub const MARKED: Style = Style::new().add_modifier(Modifier::REVERSED);

/// What has died.
pub const STRUCK: Style = Style::new().add_modifier(Modifier::CROSSED_OUT);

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

pub fn level_style(level: Level) -> Style {
    match level {
        Level::Broken => BAD,
        Level::Hazard => WARN,
        Level::Note => FAINT,
    }
}

#[derive(Clone, Copy)]
pub struct Theme {
    pub colour: bool,
    pub unicode: bool,
}

fn ascii(glyph: &str) -> &'static str {
    match glyph {
        "─" | "╌" | "·" | "▃" | "▄" => "-",
        "━" | "═" | "▅" | "▆" => "=",
        "│" | "┃" | "┊" | "╎" | "┤" | "▏" | "▎" | "▍" | "▌" | "▕" => "|",
        "┌" | "┐" | "└" | "┘" | "├" | "╭" | "╮" | "╰" | "╯" | "╘" | "╛" | "✓" | "▸" => "+",
        "┏" | "┓" | "┗" | "┛" | "▋" | "▊" | "▉" | "▇" | "█" => "#",
        "▓" => "%",
        "╱" => "/",
        "▒" | "⋮" => ":",
        "░" | "▂" | "…" => ".",
        "✗" | "×" => "x",
        "●" | "■" => "*",
        "○" => "o",
        "▶" | "›" | "→" => ">",
        "←" | "◀" => "<",
        "↑" | "▲" => "^",
        "↓" | "▼" | "▾" => "v",
        "▁" => "_",
        _ => "?",
    }
}

impl Theme {
    pub fn is_plain(self) -> bool {
        !self.colour || !self.unicode
    }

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
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
            if !self.unicode && !cell.symbol().is_ascii() {
                cell.set_symbol(ascii(cell.symbol()));
            }
        }
    }
}
