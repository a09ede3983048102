//! The script's steps. A result is shown only once the step has run.

use super::Canvas;
use crate::script::Item;
use crate::text::shorten;
use crate::ui::keys::Action;
use crate::ui::player::Player;
use crate::ui::theme::{BAD, GOOD, MARKED, STRONG, WARN, faint, owner, plain, styled};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

fn step_line(player: &Player, beat: usize, width: u16) -> Line<'static> {
    let ran = player.played.get(beat).filter(|_| beat < player.cursor).map(|played| &played.ran);
    let result = ran.and_then(|ran| ran.step.as_ref()).map(|step| step.result);
    let mark = match ran {
        Some(ran) if ran.stopped.is_some() || result.is_some_and(|result| !result.is_ok()) => styled("✗ ", BAD),
        Some(ran) if player.before.is_empty() && ran.checks.iter().any(|check| !check.held) => styled("! ", WARN),
        Some(_) => styled("✓ ", GOOD),
        None if beat == player.cursor => styled(if player.is_busy() { "… " } else { "▶ " }, STRONG),
        None => plain("  "),
    };
    let Some((line, step)) = player.step(beat) else { return Line::from(vec![mark, faint("expectations")]) };
    let was = player.before.get(&line.number).filter(|was| result.is_some_and(|result| result != **was));
    let outcome = result
        .filter(|result| !result.is_ok() || was.is_some())
        .map(|result| styled(format!(" {result}"), if result.is_ok() { GOOD } else { BAD }));
    // The action gives way to its result.
    let room =
        usize::from(width).saturating_sub(2 + step.owner.len() + outcome.as_ref().map_or(0, |outcome| outcome.width()));
    let rest = styled(
        shorten(&step.text()[step.owner.len()..], room.max(6)),
        if beat + 1 == player.cursor { MARKED } else { Style::new() },
    );
    Line::from_iter(
        [mark, owner(&step.owner), rest]
            .into_iter()
            .chain(outcome)
            .chain(was.map(|was| styled(format!(" (was {was})"), WARN))),
    )
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, player: &Player) {
    let title = format!(
        "{}/{} {}",
        player.cursor,
        player.beats.len(),
        player.script.title.as_deref().unwrap_or(&player.script.name)
    );
    let inside = canvas.title(area, &title, false);
    let height = usize::from(inside.height);
    let mut rows = Vec::new();
    for beat in player.cursor.saturating_sub(height)..player.beats.len().min(player.cursor + height) {
        rows.extend(
            player
                .lines(beat)
                .iter()
                .any(|line| line.item == Item::Restart)
                .then(|| (beat, Line::from(faint("  ── a new process ──")))),
        );
        rows.push((beat, step_line(player, beat, inside.width)));
    }
    let next = rows.iter().rposition(|(beat, _)| *beat <= player.cursor).unwrap_or(0);
    let first = (next + 1 + height / 4).min(rows.len()).saturating_sub(height);
    for (row, (beat, line)) in inside.rows().zip(rows.into_iter().skip(first)) {
        canvas.lines(row, [line]);
        canvas.hits.push((row, Action::Pick(0, beat)));
    }
}
