//! Work that lands in another context than its owner expects. Three kinds start from this.

use super::{Finding, Kind, Level, Moment};
use crate::event::{Op, Work};
use crate::world::rules::Reason;
use crate::world::{Context, Mark, Move};

pub struct Displacement<'a> {
    /// The context that the victim meant.
    pub home: &'a Context,
    pub here: &'a Context,
    /// What took `home` off the top. None if it never was there, and `by` is the victim's own call.
    pub how: Option<Move>,
    pub by: &'a Mark,
    made: Option<&'a Mark>,
}

impl Displacement<'_> {
    pub fn crosses_devices(&self) -> bool {
        matches!((self.home.device, self.here.device), (Some(home), Some(here)) if home != here)
    }

    pub fn finding(&self, kind: &'static Kind, level: Level, summary: String) -> Finding {
        let finding = Finding { moved: self.how, ..Finding::new(kind, level, Some(self.by), summary) };
        finding.about(Some(self.home)).about(Some(self.here)).made(self.made)
    }
}

/// The displacement that made a call use a handle outside its context.
pub fn behind_failure<'a>(moment: &Moment<'a>, reason: Option<&'a Reason>) -> Option<Displacement<'a>> {
    let Moment { process, mark, .. } = *moment;
    let (home, here, resource) = match reason? {
        Reason::Elsewhere { resource, here } => (process.home_of(resource)?, here, Some(resource)),
        Reason::NotCurrent { context, here } => (process.contexts.get(context)?, here, None),
        _ => return None,
    };
    let here = process.contexts.get(here)?;
    // If the mismatch is with a stream, the stack has no part in it.
    let by_stack = process.workplace(mark.tid).is_some_and(|current| current.id == here.id);
    let departure = if by_stack { process.threads.get(&mark.tid)?.departure_of(home.handle) } else { None };
    Some(Displacement {
        home,
        here,
        how: departure.map(|left| left.how),
        by: departure.map_or(mark, |left| &left.by),
        made: resource.map(|resource| &resource.made).or(home.made.as_ref()),
    })
}

/// The displacement under which a call succeeded: its owner had made one context current, another
/// owner changed that, and it has not chosen again.
pub fn unnoticed<'a>(moment: &Moment<'a>) -> Option<Displacement<'a>> {
    let Moment { process, op, mark } = *moment;
    if !matches!(op, Op::Make { .. } | Op::Use { work: Work::Launch, .. }) || !op.is_work() {
        return None;
    }
    let thread = process.threads.get(&mark.tid)?;
    let is_own = |by: Option<&Mark>| by.is_some_and(|by| by.owner() == mark.owner());
    if thread.top()?.placer()?.owner() == mark.owner() {
        return None;
    }
    let left = thread.departures.iter().rev().find(|left| is_own(left.entry.placer()))?;
    let (home, here) = (process.context_of(&left.entry)?, process.workplace(mark.tid)?);
    let displaced = matches!(left.how, Move::Set | Move::Create)
        && !is_own(Some(&left.by))
        && home.id != here.id
        && home.is_alive();
    displaced.then_some(Displacement { home, here, how: Some(left.how), by: &left.by, made: left.entry.placer() })
}
