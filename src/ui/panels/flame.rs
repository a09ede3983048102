//! Who holds the memory at the selected time, by owner and then by call path, each as wide as its share.

use crate::event::Frame;
use crate::report::memory::inferred_mark;
use crate::text;
use crate::ui::action::Action;
use crate::ui::draw::{Canvas, cells, take_top};
use crate::ui::program::Program;
use crate::ui::theme::{MARKED, faint, styled};
use crate::world::Share;
use indexmap::IndexMap;
use ratatui::layout::Rect;

/// A share's owner, and then the lines that led to it, outermost first. A library without lines is one level.
fn path(share: &Share) -> Vec<String> {
    let origin = &share.call.origin;
    let mark = inferred_mark(origin);
    let describe = |frame: &Frame| format!("{}{mark}  {}", frame.place(), frame.source.as_deref().unwrap_or_default());
    let mut lines: Vec<String> = origin.telling_frames().into_iter().rev().map(describe).collect();
    lines.dedup();
    [origin.owner().to_string()].into_iter().chain(lines).collect()
}

fn draw_level(canvas: &mut Canvas<'_>, mut area: Rect, shares: &[(&Share, Vec<String>)], depth: usize) {
    let row = take_top(&mut area, 1);
    let whole: f64 = shares.iter().map(|(share, _)| share.bytes as f64).sum();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (share, path) in shares {
        if let Some(name) = path.get(depth) {
            groups.entry(name).or_default().push((*share, path.clone()));
        }
    }
    let mut before = 0.0;
    for (name, group) in groups {
        let bytes: f64 = group.iter().map(|(share, _)| share.bytes as f64).sum();
        let [left, right] =
            [before, before + bytes].map(|at| cells((at / whole * f64::from(row.width)).round() as usize));
        before += bytes;
        if right == left || row.is_empty() {
            continue;
        }
        let cell = Rect { x: row.x + left, width: right - left, ..row };
        let call = &group[0].0.call;
        let width = usize::from(cell.width - u16::from(cell.width > 1));
        let label = format!(" {} {name}", text::bytes(bytes as u64));
        let label: String = format!("{:width$}", if width >= 8 { &label } else { "" }).chars().take(width).collect();
        canvas.line(cell, styled(label, canvas.palette.style(call.owner()).patch(MARKED)));
        canvas.drawn.hits.push((cell, Action::Seek(call.index)));
        draw_level(canvas, Rect { x: cell.x, width: cell.width, ..area }, &group, depth + 1);
    }
}

pub fn draw(canvas: &mut Canvas<'_>, area: Rect, program: &Program) {
    let shares =
        program.process().map_or(Vec::new(), |process| process.ledger.shares(|account| account.purpose.is_owned()));
    let note = if shares.iter().any(Share::is_pooled) { "for a pool, these lines made it grow" } else { "" };
    let inside = canvas.frame(area, "By owner and call path", note);
    if shares.is_empty() {
        return canvas.line(inside, faint("No owner holds any."));
    }
    draw_level(canvas, inside, &shares.iter().map(|share| (share, path(share))).collect::<Vec<_>>(), 0);
}
