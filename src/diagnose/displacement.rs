//! Work that lands in another context than its owner expects. Three kinds start from this.

use super::{Finding, Kind, Level, Moment};
use crate::event::{Op, Role, Work};
use crate::world::rules::Reason;
use crate::world::{Context, Mark, Move, Process, Resource};

/// What a displacement's cause did.
#[derive(Clone, Copy)]
pub enum Deed<'a> {
    /// It took `home` off the top of the victim's stack.
    Moved(Move),
    /// It made `here` current, on a thread where `home` never was.
    PlacedThread,
    /// It had made the context current in which this resource was then made.
    PlacedHandle(&'a Resource),
    /// No earlier call is known to have set it up, so the cause is the victim's own call.
    Nothing,
}

pub struct Displacement<'a> {
    /// The context of the handle that the victim used.
    pub home: &'a Context,
    /// The context that the call worked in: the current one, or its stream's.
    pub here: &'a Context,
    pub deed: Deed<'a>,
    pub by: &'a Mark,
    made: Option<&'a Mark>,
}

impl Displacement<'_> {
    pub fn crosses_devices(&self) -> bool {
        matches!((self.home.device, self.here.device), (Some(home), Some(here)) if home != here)
    }

    pub fn finding(&self, kind: &'static Kind, level: Level, summary: String) -> Finding {
        let moved = match self.deed {
            Deed::Moved(how) => Some(how),
            _ => None,
        };
        let finding = Finding { moved, ..Finding::new(kind, level, Some(self.by), summary) };
        finding.about(Some(self.home)).about(Some(self.here)).made(self.made)
    }
}

/// The call that had made a resource's context current when its owner first made something there.
fn placer_of<'a>(process: &'a Process, resource: &'a Resource) -> Option<&'a Mark> {
    // A kernel is where its module is.
    let resource = process.resources.find(Role::Module, resource.within).unwrap_or(resource);
    process.home_of(resource)?.holdings.by_owner.get(resource.made.owner())?.placer.as_ref()
}

/// Whether a resource landed in a created context that another owner had left current.
fn is_stranded(process: &Process, resource: &Resource) -> bool {
    let in_created = process.home_of(resource).is_some_and(|home| !home.is_primary());
    in_created && placer_of(process, resource).is_some_and(|placer| placer.owner() != resource.made.owner())
}

/// The displacement that made a call use a handle outside its context.
pub fn behind_failure<'a>(moment: &Moment<'a>, reason: Option<&'a Reason>) -> Option<Displacement<'a>> {
    let Moment { process, op, mark, .. } = *moment;
    let (home, here, resource) = match reason? {
        Reason::Elsewhere { resource, here } => (process.home_of(resource)?, here, Some(resource)),
        Reason::NotCurrent { context, here } => (process.contexts.get(context)?, here, None),
        _ => return None,
    };
    let here = process.contexts.get(here)?;
    let made = resource.map(|resource| &resource.made).or(home.made.as_ref());
    let found = |deed, by| Displacement { home, here, deed, by, made };
    let misplaced = |wrong: &'a Resource| {
        Some(Displacement { made: Some(&wrong.made), ..found(Deed::PlacedHandle(wrong), placer_of(process, wrong)?) })
    };
    let stranded = resource.filter(|resource| is_stranded(process, resource));

    if process.workplace(mark.tid).is_none_or(|current| current.id != here.id) {
        // The call worked in its stream's context. Unless the other handle is stranded, the stream is the odd one.
        let stream = op.handles().into_iter().find(|(role, _)| *role == Role::Stream);
        let stream = stream.and_then(|(role, handle)| process.resources.find(role, handle));
        let wrong =
            if stream.is_some_and(|stream| is_stranded(process, stream)) { stream } else { stranded.or(stream) };
        return wrong.and_then(misplaced).or(Some(found(Deed::Nothing, mark)));
    }
    let thread = process.threads.get(&mark.tid)?;
    let by_thread = match (thread.departure_of(home.handle), thread.top()?.placer()) {
        (Some(left), _) => found(Deed::Moved(left.how), &left.by),
        (None, Some(placer)) => found(Deed::PlacedThread, placer),
        (None, None) => found(Deed::Nothing, mark),
    };
    // An owner that chose where it is has not been displaced, if its handle was made in a context that it did not choose.
    let chose_here =
        by_thread.by.owner() == mark.owner() || matches!(by_thread.deed, Deed::PlacedThread) && here.is_primary();
    match stranded {
        Some(stranded) if chose_here => misplaced(stranded),
        _ => Some(by_thread),
    }
}

/// The displacement under which a call succeeded: its owner had made one context current, another
/// owner changed that, and it has not chosen again.
pub fn unnoticed<'a>(moment: &Moment<'a>) -> Option<Displacement<'a>> {
    let Moment { process, op, mark, .. } = *moment;
    if !matches!(op, Op::Make { .. } | Op::Use { work: Work::Launch, .. }) || !op.is_work() {
        return None;
    }
    let thread = process.threads.get(&mark.tid)?;
    let is_own = |by: Option<&Mark>| by.is_some_and(|by| by.owner() == mark.owner());
    if thread.top()?.placer()?.owner() == mark.owner() {
        return None;
    }
    let left = thread.departures.iter().rev().find(|left| is_own(left.entry.placer()))?;
    let home = process.context_of(&left.entry)?;
    let here = process.workplace(mark.tid)?;
    let displaced = matches!(left.how, Move::Set | Move::Create)
        && !is_own(Some(&left.by))
        && home.id != here.id
        && home.is_alive();
    displaced.then_some(Displacement {
        home,
        here,
        deed: Deed::Moved(left.how),
        by: &left.by,
        made: left.entry.placer(),
    })
}
