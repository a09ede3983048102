//! The event log of a script, and the timeline of a real program.

use super::Canvas;
use crate::ui::keys::Action;
use crate::ui::live::{Focus, Live};
use crate::ui::player::Player;
use crate::ui::theme::{STRONG, faint, styled};
use crate::ui::timeline::{Filter, REACH, row};
use ratatui::layout::Rect;
use ratatui::text::Line;

pub fn draw_plain(canvas: &mut Canvas<'_>, area: Rect, player: &Player) {
    let inside = canvas.title(area, "Events", false);
    let filter = Filter::default();
    let latest: Vec<_> = filter.before(&player.history, player.world.events).take(inside.height.into()).collect();
    canvas.lines(inside, latest.iter().rev().map(|(_, event)| row(&player.world, event, false)));
}

pub fn draw_timeline(canvas: &mut Canvas<'_>, area: Rect, live: &Live) {
    let (history, world) = (&live.analysis.history, live.world());
    let filter = if live.filter.text.is_empty() { String::new() } else { format!(", only `{}`", live.filter.text) };
    let forgotten =
        if history.start() > 0 { format!(", the first {} forgotten", history.start()) } else { String::new() };
    let inside = canvas.title(
        area,
        &format!("Timeline {}/{}{filter}{forgotten}", world.events, history.now().events),
        live.focus == Focus::Timeline,
    );
    let height = usize::from(inside.height);
    let later: Vec<_> =
        live.filter.from(history, world.events).take(if live.past.is_some() { height / 3 } else { 0 }).collect();
    let mut events: Vec<_> = live.filter.before(history, world.events).take(height - later.len()).collect();
    events.reverse();
    events.extend(later);
    if events.is_empty() && !filter.is_empty() {
        canvas.lines(
            inside,
            [Line::from(faint(format!(
                "Nothing matches within {REACH} events. ← searches further back, and esc shows all."
            )))],
        );
    }
    for (area, (index, event)) in inside.rows().zip(events) {
        let mut line = row(world, &event, true);
        line.spans.insert(0, styled(if live.past.is_some() && index + 1 == world.events { "▶" } else { " " }, STRONG));
        canvas.lines(area, [line]);
        canvas.hits.push((area, Action::Pick(2, index as usize)));
    }
}
