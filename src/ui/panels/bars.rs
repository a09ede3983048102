//! The top line, which says what is real, and the bottom one, which says what can be done.

use super::{Canvas, Lines, gpus, wrap};
use crate::diagnose::Level;
use crate::lab::RunsOn;
use crate::text;
use crate::ui::app::{App, Overlay, Page};
use crate::ui::keys::{Hint, hints};
use crate::ui::theme::{GOOD, MARKED, STRONG, WARN, faint, level_style, plain, styled};
use ratatui::layout::Rect;
use ratatui::text::Line;

pub fn header(app: &App, width: u16) -> Line<'static> {
    let mut spans = vec![styled("ctxtop ", STRONG)];
    let mut device = None;
    match (app.page(), &app.player, &app.live) {
        (Page::Player, Some(player), _) => {
            spans.push(match &player.runs_on {
                Some(runs_on @ RunsOn::Gpu { .. }) => styled(runs_on.describe(), GOOD),
                Some(runs_on) => styled(runs_on.describe(), WARN),
                None => faint("choosing a backend…"),
            });
            device =
                player.world.processes.values().find_map(|process| Some((0, process.devices.get(&0)?.uuid.clone()?)));
        }
        (Page::Live, _, Some(live)) => {
            spans.push(plain(format!("{} ", live.title)));
            spans.extend(
                live.past.as_ref().map(|past| styled(format!("paused at {:.3}s", past.time as f64 / 1e6), MARKED)),
            );
            for level in [Level::Broken, Level::Hazard] {
                let count = live.findings.iter().filter(|finding| finding.level == level).count();
                spans.extend((count > 0).then(|| styled(format!(" {count} {}", level.word()), level_style(level))));
            }
            device = live.process().and_then(|process| {
                let ordinal = *process.primaries.keys().next()?;
                Some((ordinal, process.devices.get(&ordinal)?.uuid.clone()?))
            });
        }
        _ => spans.push(faint("CUDA contexts: who holds them, and who broke whose")),
    }
    let room = usize::from(width).saturating_sub(spans.iter().map(|span| span.width()).sum::<usize>() + 2);
    if let Some(gauge) = gpus::gauge(&app.gpus, device.as_ref(), room).filter(|_| app.page() != Page::Home) {
        spans.extend([plain(" ".repeat(room + 2 - gauge.width())), gauge]);
    }
    spans.into()
}

/// The lines above the hints or the prompt, and an empty one for them.
pub fn footer(app: &App, width: u16) -> Lines {
    let toast = app.toast.iter().flat_map(|(text, style)| wrap(plain(""), text, *style, width)).take(4);
    let candidates =
        app.prompt.as_ref().map(|prompt| prompt.candidates(app.player.as_ref().map(|player| &player.script)));
    let candidates = candidates
        .filter(|words| !words.is_empty())
        .map(|words| Line::from(faint(format!("tab: {}", text::shorten(&words.join(" "), 400)))));
    toast.chain(candidates).chain([Line::default()]).collect()
}

pub fn draw_footer(canvas: &mut Canvas<'_>, area: Rect, app: &App, lines: Lines) {
    canvas.lines(area, lines);
    let Some(mut row) = area.rows().next_back() else { return };
    if let Some(prompt) = &app.prompt {
        let label = prompt.purpose.label();
        let hidden = (prompt.input.cursor() + label.len() + 2).saturating_sub(row.width.into());
        let mut letters = prompt.input.value().chars().skip(hidden);
        let before: String = letters.by_ref().take(prompt.input.cursor().saturating_sub(hidden)).collect();
        let caret = letters.next().unwrap_or(' ').to_string();
        return canvas.lines(
            row,
            [Line::from(vec![
                styled(label, STRONG),
                plain(before),
                styled(caret, MARKED),
                plain(letters.collect::<String>()),
            ])],
        );
    }
    let shown = match &app.overlay {
        Some(Overlay::Drill(_)) => "↑↓ choose  enter deeper  ← up  tab close  q quit",
        Some(Overlay::Finding(..)) => "↑↓ choose a call  enter see the world then  x make a script  q quit",
        Some(Overlay::ConfirmQuit) => "q leave it running  t terminate it  ctrl-c interrupt it  esc stay",
        Some(_) => "↑↓ scroll  esc close  q quit",
        None => "",
    };
    canvas.lines(row, [Line::from(plain(shown))]);
    for Hint(key, meaning, action, _) in hints(app.page()).into_iter().filter(|hint| hint.3 && shown.is_empty()) {
        let hint = Line::from(vec![styled(key, STRONG), faint(format!(" {meaning}"))]);
        let width = (hint.width() as u16 + 2).min(row.width);
        canvas.lines(row, [hint]);
        canvas.hits.push((Rect { width, ..row }, action));
        (row.x, row.width) = (row.x + width, row.width - width);
    }
}
