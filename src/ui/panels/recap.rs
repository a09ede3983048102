//! The end of a lesson: the sentence to remember, and its broken and fixed runs side by side.

use super::script::lines_of;
use crate::diagnose::Level;
use crate::ui::draw::Lines;
use crate::ui::draw::text::{cut, spaces, wrap};
use crate::ui::player::Player;
use crate::ui::theme::{ACCENT, BAD, GOOD, STRONG, faint, styled};
use ratatui::text::{Line, Span};
use similar::{Algorithm, DiffTag};
use std::ops::Range;

/// Each run says how it ended, so that one which a "what if" has changed is not mislabelled.
fn heading(player: &Player, beats: &Range<usize>, healthy: &str) -> Line<'static> {
    let played = &player.played[beats.clone()];
    let finding =
        played.last().and_then(|last| last.ran.findings.first()).filter(|it| it.level > Level::Note || it.is_notable());
    let failed = played.last().and_then(|last| last.ran.step.as_ref()).is_some_and(|step| !step.result.is_ok());
    match finding {
        Some(finding) => styled(format!("Broken: {}", finding.kind.name), BAD),
        None if failed => styled("Broken", BAD),
        None => styled(healthy, GOOD.patch(STRONG)),
    }
    .into()
}

fn side_by_side(left: &[Line<'static>], between: &Span<'static>, right: &[Line<'static>], column: u16) -> Lines {
    let mut lines = Vec::new();
    for at in 0..left.len().max(right.len()) {
        let [mut line, other] = [left, right].map(|side| cut(side.get(at).cloned().unwrap_or_default(), column));
        line.spans.extend([spaces(usize::from(column).saturating_sub(line.width())), between.clone()]);
        line.spans.extend(other.spans);
        lines.push(line);
    }
    lines
}

pub fn lines(player: &Player, width: u16) -> Lines {
    let Some([first, second]) = player.runs_to_compare() else { return Vec::new() };
    let mut lines =
        wrap(styled("Remember  ", ACCENT), player.script.remember.as_deref().unwrap_or_default(), STRONG, width);
    lines.push(Line::default());
    let column = width.saturating_sub(3).min(112) / 2;
    let same = faint(" │ ");
    let different = styled(" ▶ ", ACCENT);
    lines.extend(side_by_side(
        &[heading(player, &first, "Before")],
        &same,
        &[heading(player, &second, "Fixed")],
        column,
    ));
    let texts =
        |beats: &Range<usize>| -> Vec<_> { beats.clone().map(|beat| Some(player.step(beat)?.1.text())).collect() };
    let pieces = similar::capture_diff_slices(Algorithm::Myers, &texts(&first), &texts(&second));
    let [left, right] = [first, second].map(|beats| lines_of(player, beats, column));
    for (tag, old, new) in pieces.iter().map(|piece| piece.as_tag_tuple()) {
        if tag == DiffTag::Equal {
            for (old, new) in old.zip(new) {
                lines.extend(side_by_side(&left[old], &same, &right[new], column));
            }
        } else {
            lines.extend(side_by_side(&left[old].concat(), &different, &right[new].concat(), column));
        }
    }
    lines
}
