//! The whole timeline at a glance: a lane for each owner or thread, and beneath them each context's life.
//!
//! The axis is the order of the rows, so that a long import takes no room, and a cause lies apart from its failure.

use super::timeline::{faults, has_call, role_mark};
use crate::text;
use crate::ui::action::Action;
use crate::ui::draw::graph::Labels;
use crate::ui::draw::{Canvas, cells, take_bottom, take_left};
use crate::ui::filter::Filter;
use crate::ui::navigation::LanesBy;
use crate::ui::program::Program;
use crate::ui::program::timeline::Row;
use crate::ui::theme::{ACCENT, FAINT, GOOD, STRONG, faint, styled};
use crate::world::Context;
use indexmap::IndexMap;
use ratatui::layout::Rect;
use ratatui::style::Style;

const MOST_CONTEXTS: usize = 4;

#[derive(PartialEq, Eq, Hash)]
enum Lane<'a> {
    Owner(&'a str),
    Thread(u32),
    /// The owners that are first seen during exit.
    AtExit,
}

pub struct Lanes<'a> {
    program: &'a Program,
    rows: Vec<&'a Row>,
    /// The rows of each.
    lanes: IndexMap<Lane<'a>, Vec<usize>>,
    /// Those that one line made share a lane, if they are many.
    contexts: Vec<Vec<&'a Context>>,
}

impl<'a> Lanes<'a> {
    pub fn new(program: &'a Program, filter: &Filter, by: LanesBy) -> Lanes<'a> {
        let rows = program.record.timeline.listed(filter);
        let mut lanes = IndexMap::<_, Vec<usize>>::new();
        for (at, row) in rows.iter().enumerate() {
            let Some(origin) = &row.sort.origin else { continue };
            let lane = match (by, Lane::Owner(origin.owner())) {
                (LanesBy::Thread, _) => Lane::Thread(row.sort.tid.0),
                (_, own) if row.sort.is_at_exit && !lanes.contains_key(&own) => Lane::AtExit,
                (_, own) => own,
            };
            lanes.entry(lane).or_default().push(at);
        }
        let mut contexts = IndexMap::<_, Vec<&Context>>::new();
        if let Some(process) = program.latest_process() {
            for context in process.contexts.values() {
                let site = context.made.as_ref().map(|made| made.origin.place());
                let own = if process.contexts.len() > MOST_CONTEXTS { None } else { Some(context.id) };
                contexts.entry((own, context.is_primary(), site)).or_default().push(context);
            }
        }
        Lanes { program, rows, lanes, contexts: contexts.into_values().take(MOST_CONTEXTS).collect() }
    }

    pub fn height(&self) -> u16 {
        cells(self.lanes.len() + self.contexts.len() + 3)
    }

    fn column(&self, row: usize, width: u16) -> usize {
        row * usize::from(width - 1) / self.rows.len().saturating_sub(1).max(1)
    }

    fn column_of_event(&self, index: u64, width: u16) -> usize {
        self.column(self.rows.partition_point(|row| row.first <= index).saturating_sub(1), width)
    }

    fn draw_calls(&self, canvas: &mut Canvas<'_>, track: Rect, rows: &[usize]) {
        canvas.line(track, faint("·".repeat(track.width.into())));
        for at in rows {
            let sort = &self.rows[*at].sort;
            let x = track.x + cells(self.column(*at, track.width));
            let style = match &sort.origin {
                Some(origin) if !sort.is_noise => canvas.palette.style(origin.owner()),
                _ => FAINT,
            };
            canvas.buffer[(x, track.y)].set_symbol("■").set_style(Style::reset().patch(style));
        }
        let mut labels = Labels::new(track);
        let mut words = Vec::new();
        for finding in faults(self.program).take(8) {
            for (role, call) in finding.calls().collect::<Vec<_>>().into_iter().rev() {
                let before = &rows[..rows.partition_point(|at| self.rows[*at].first <= call.index)];
                let Some(at) = before.iter().rev().take(32).find(|at| has_call(self.rows[**at], call)) else {
                    continue;
                };
                let column = self.column(*at, track.width);
                let (glyph, word) = role_mark(finding, role);
                if labels.place(canvas, column, glyph, 0) {
                    words.push((column, word));
                }
            }
        }
        for (column, word) in words {
            labels.beside(canvas, column, word);
        }
    }

    fn draw_lives(&self, canvas: &mut Canvas<'_>, track: Rect, contexts: &[&Context]) {
        for context in contexts {
            let first = self.column_of_event(context.made.as_ref().map_or(0, |made| made.index), track.width);
            let last = self.column_of_event(context.killer().map_or(u64::MAX, |killer| killer.index), track.width);
            for column in first..=last {
                let (symbol, style) = match column {
                    _ if column == last && !context.is_alive() => ("✗", STRONG),
                    _ if column == first => ("●", GOOD),
                    _ => ("━", GOOD),
                };
                canvas.buffer[(track.x + cells(column), track.y)]
                    .set_symbol(symbol)
                    .set_style(Style::reset().patch(style));
            }
        }
    }

    fn draw_axis(&self, canvas: &mut Canvas<'_>, axis: Rect) {
        let mut labels = Labels::new(axis);
        if let Some(at) = self.program.position(&self.rows) {
            // Like the other labels it has the time at which its row begins, so that the axis is in order.
            let time = styled(text::time(self.rows[at].time), ACCENT);
            labels.pin(canvas, self.column(at, axis.width), styled("▲", ACCENT), time);
        }
        for quarter in [0, 4, 2, 1, 3] {
            let at = (self.rows.len() - 1) * quarter / 4;
            labels.put(canvas, self.column(at, axis.width), faint(text::time(self.rows[at].time)));
        }
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>, area: Rect) {
        let room = usize::from(area.height).saturating_sub(3);
        let contexts = self.contexts.len().min(room.saturating_sub(self.lanes.len()).max(room / 3));
        let hidden = self.lanes.len().saturating_sub(room - contexts);
        let note =
            if hidden > 0 { text::count(hidden as u64, "more lane") } else { "t: by owner or thread".to_owned() };
        let mut tracks = canvas.frame(area, "Lanes, in the order of the rows", &note);
        let width = (tracks.width / 5).min(22);
        let mut names = take_left(&mut tracks, width).rows();
        take_left(&mut tracks, 1);
        let axis = take_bottom(&mut tracks, 1);
        if tracks.is_empty() || self.rows.is_empty() {
            return;
        }
        let mut places = tracks.rows().zip(&mut names);
        for ((lane, rows), (track, name)) in self.lanes.iter().take(room - contexts).zip(&mut places) {
            match lane {
                Lane::Owner(owner) => canvas.line(name, canvas.palette.owner(owner)),
                Lane::AtExit => canvas.line(name, faint("others, at exit")),
                Lane::Thread(tid) => canvas.line(name, faint(format!("thread {tid}"))),
            }
            self.draw_calls(canvas, track, rows);
        }
        for (pile, (track, name)) in self.contexts.iter().zip(places) {
            let count = if pile.len() > 1 { format!(" ×{}", pile.len()) } else { String::new() };
            canvas.line(name, styled(format!("{}{count}", pile[0].name()), STRONG));
            self.draw_lives(canvas, track, pile);
        }
        self.draw_axis(canvas, axis);
        for (at, column) in tracks.columns().enumerate() {
            let row = self.rows[(at * (self.rows.len() - 1)).div_ceil(usize::from(tracks.width - 1).max(1))];
            canvas.drawn.hits.push((column, Action::Seek(row.first)));
        }
    }
}
