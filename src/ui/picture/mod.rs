//! The picture of the state, the same for a lesson, a live program and a trace.

pub mod blame;
mod cards;
pub mod contexts;
pub mod stacks;

use super::theme::{BAD, FAINT, GOOD, STRONG, STRUCK, styled};
use crate::referee::Held;
use crate::world::{Context, KilledBy, Mark, Process};
use ratatui::style::Style;
use ratatui::text::Span;

pub struct Scene<'a> {
    pub processes: Vec<&'a Process>,
    /// The first event of the last step. Whatever that changed is marked.
    pub since: u64,
    /// A script's threads and resources have names, and numbers that mean nothing.
    pub is_scripted: bool,
    /// The last step has not happened: it is the call before which a thread is stopped.
    pub is_foreseen: bool,
}

impl<'a> Scene<'a> {
    /// In a program the last step is the last recorded call.
    pub fn of_program(process: Option<&'a Process>) -> Scene<'a> {
        let threads = process.iter().flat_map(|process| process.threads.values());
        let since = threads.filter_map(|thread| Some(thread.last_call.as_ref()?.index)).max();
        Scene {
            processes: process.into_iter().collect(),
            since: since.unwrap_or(u64::MAX),
            is_scripted: false,
            is_foreseen: false,
        }
    }

    /// Shows a stopped thread's process as it would be after its call.
    pub fn foreseen(held: &'a Held) -> Scene<'a> {
        let process = held.after.process(held.call.pid);
        let last_call = process.and_then(|process| process.threads.get(&held.call.tid)?.last_call.as_ref());
        // A call that would fail changes nothing, so nothing is marked.
        let since = last_call.map(|call| call.index).filter(|index| *index > held.call.index).unwrap_or(u64::MAX);
        Scene { processes: process.into_iter().collect(), since, is_scripted: false, is_foreseen: true }
    }

    /// Whether this is the call that has not been made yet.
    fn is_to_come(&self, mark: Option<&Mark>) -> bool {
        self.is_foreseen && self.is_recent(mark)
    }

    fn is_recent(&self, mark: Option<&Mark>) -> bool {
        mark.is_some_and(|mark| mark.index >= self.since)
    }
}

/// Red is kept for a death that cost somebody something, or that leaves a primary's holders without it.
pub fn death_style(context: &Context) -> Style {
    let was_reset = context.death.as_ref().is_some_and(|death| death.how == KilledBy::Reset);
    if was_reset || !context.holdings.by_owner.is_empty() { BAD } else { FAINT }
}

/// Returns text such as "● primary#1", or for a dead one "✗ primary#1", struck out.
pub fn badge(context: &Context) -> Vec<Span<'static>> {
    if context.is_alive() {
        vec![styled("● ", GOOD), styled(context.name(), STRONG)]
    } else {
        vec![styled("✗ ", death_style(context)), styled(context.name(), death_style(context).patch(STRUCK))]
    }
}
