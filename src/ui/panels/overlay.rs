//! What opens over a page: help, a finding, a closer look, or a question.

use super::{Canvas, Lines, findings, gpus, story, wrap};
use crate::ui::app::{App, Overlay};
use crate::ui::keys::{Action, Hint, hints};
use crate::ui::theme::{FAINT, STRONG, plain, styled};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, Clear, Widget};

const LEGEND: &str = "● is a live context and ✗ a dead one. primary#2 is the primary context's second life, after a reset, and primary/1 is GPU 1's. An owner is the library or program that makes a call; HURT means that it has just lost resources. +~518 MiB is what an empty context took on an H200. Reversed text is what the last step changed.";

fn help(app: &App, width: u16) -> Lines {
    let keys = hints(app.page())
        .into_iter()
        .map(|Hint(key, meaning, ..)| Line::from(vec![styled(format!("{key:10}"), STRONG), plain(meaning)]));
    wrap(plain(""), LEGEND, FAINT, width).into_iter().chain(keys).collect()
}

/// Clears a box of at most `lines` inside, at the bottom of the area, and returns its inside.
fn frame(canvas: &mut Canvas<'_>, area: Rect, title: &str, lines: usize) -> Rect {
    let height = (lines.min(500) as u16 + 2).min(area.height);
    let area = Rect { y: area.bottom() - height, height, ..area };
    let more = if lines + 2 > height.into() { " ↓ more " } else { "" };
    let block = Block::bordered().title(styled(format!(" {title} "), STRONG)).title_bottom(more).border_style(FAINT);
    let inside = block.inner(area);
    Clear.render(area, canvas.buffer);
    block.render(area, canvas.buffer);
    inside
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, app: &App) {
    let Some(overlay) = &app.overlay else { return };
    let width = area.width.saturating_sub(2);
    canvas.hits = vec![(area, Action::Back)];
    let (title, lines, scroll) = match overlay {
        Overlay::Help(scroll) => ("Help", help(app, width), *scroll),
        Overlay::Gpus(scroll) => ("GPUs", gpus::lines(&app.gpus, width, true), *scroll),
        Overlay::Explanation(scroll) => {
            let (past, next) = app.player.as_ref().map(|player| story::lines(player, width, true)).unwrap_or_default();
            ("Why", [past, next].concat(), *scroll)
        }
        Overlay::Finding(finding, chosen) => ("Finding", findings::detail(finding, Some(*chosen), width), 0),
        Overlay::ConfirmQuit => (
            "Quit?",
            wrap(
                plain(""),
                "The program is still running. If you quit, it runs on unwatched, and its output goes to a file.",
                Style::new(),
                width,
            ),
            0,
        ),
        Overlay::Drill(drill) => {
            let Some((process, (node, chosen))) = app.process(drill.pid).zip(drill.path.last()) else { return };
            let rows: Lines = node.rows(process).into_iter().map(|(line, _)| line).collect();
            let inside = frame(canvas, area, &drill.title(process), rows.len().max(8));
            return canvas.choices(inside, rows, (0, *chosen));
        }
    };
    let inside = frame(canvas, area, title, lines.len());
    let first = scroll.min(lines.len().saturating_sub(inside.height.into()));
    canvas.lines(inside, lines.into_iter().skip(first));
}
