//! Work that lands in another context than its owner expects. Three kinds start from this.

use super::{Call, Detail, Finding, Kind, Level};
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
    /// The call that did the deed, and so the finding's cause.
    pub by: &'a Mark,
    /// The call that made what the victim used.
    made: Option<&'a Mark>,
}

impl Displacement<'_> {
    pub fn crosses_devices(&self) -> bool {
        matches!((self.home.device, self.here.device), (Some(home), Some(here)) if home != here)
    }

    pub fn finding(&self, kind: &'static Kind, level: Level, summary: String) -> Finding {
        let detail = match self.deed {
            Deed::Moved(how) => Detail::Displaced(how),
            _ => Detail::None,
        };
        let finding = Finding { detail, ..Finding::new(kind, level, Some(self.by), summary) };
        finding.about(Some(self.home)).about(Some(self.here)).made(self.made)
    }
}

/// Returns the call that had made a resource's context current when its owner first made something there.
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

/// Explains a call that failed because it used a handle of one context, `home`, while it worked in another, `here`.
///
/// One of two things is in the wrong context: the thread, or a handle. This decides which, and finds the call that put
/// it there. It returns None if the call failed for any other reason, or if that earlier call was not seen.
pub fn behind_failure<'a>(call: &Call<'a>, reason: Option<&'a Reason>) -> Option<Displacement<'a>> {
    let mismatch = Mismatch::of(call, reason?)?;
    // A call works in its thread's current context, unless it names a stream of another context.
    let current = call.process.workplace(call.mark.tid);
    if current.is_some_and(|current| current.id == mismatch.here.id) {
        mismatch.in_current_context()
    } else {
        Some(mismatch.in_context_of_stream())
    }
}

/// A failed call and its two contexts, before it is known who is to blame.
struct Mismatch<'a> {
    call: Call<'a>,
    home: &'a Context,
    here: &'a Context,
    /// The resource that belongs to `home`. It is None if the call named the context itself.
    resource: Option<&'a Resource>,
}

impl<'a> Mismatch<'a> {
    fn of(call: &Call<'a>, reason: &'a Reason) -> Option<Mismatch<'a>> {
        let process = call.process;
        match reason {
            Reason::Elsewhere { resource, here } => Some(Mismatch {
                call: *call,
                home: process.home_of(resource)?,
                here: process.contexts.get(here)?,
                resource: Some(resource),
            }),
            Reason::NotCurrent { context, here } => Some(Mismatch {
                call: *call,
                home: process.contexts.get(context)?,
                here: process.contexts.get(here)?,
                resource: None,
            }),
            _ => None,
        }
    }

    /// The call worked in the current context. The thread is in the wrong place, unless the victim is where it meant
    /// to be and its resource is stranded.
    fn in_current_context(&self) -> Option<Displacement<'a>> {
        let of_thread = self.blame_thread()?;
        if let Some(stranded) = self.stranded_resource()
            && self.victim_meant_to_be_here(&of_thread)
        {
            return self.blame_handle(stranded);
        }
        Some(of_thread)
    }

    /// The call worked in its stream's context, so the thread plays no part. Either the stream or the other resource
    /// is in the wrong place. It is the stream, unless only the other resource is stranded.
    fn in_context_of_stream(&self) -> Displacement<'a> {
        let misplaced = match self.stream() {
            Some(stream) if is_stranded(self.call.process, stream) => Some(stream),
            stream => self.stranded_resource().or(stream),
        };
        let of_handle = misplaced.and_then(|resource| self.blame_handle(resource));
        of_handle.unwrap_or(self.caused_by(Deed::Nothing, self.call.mark))
    }

    /// Blames the call that took `home` off the top of this thread's stack. If `home` was never there, it blames the
    /// call that made `here` current.
    fn blame_thread(&self) -> Option<Displacement<'a>> {
        let thread = self.call.process.threads.get(&self.call.mark.tid)?;
        let top = thread.top()?;
        if let Some(departure) = thread.departure_of(self.home.handle) {
            return Some(self.caused_by(Deed::Moved(departure.how), &departure.by));
        }
        match top.placer() {
            Some(placer) => Some(self.caused_by(Deed::PlacedThread, placer)),
            None => Some(self.caused_by(Deed::Nothing, self.call.mark)),
        }
    }

    /// Blames the call that had made a context current, so that this resource was then made in it.
    fn blame_handle(&self, misplaced: &'a Resource) -> Option<Displacement<'a>> {
        let placer = placer_of(self.call.process, misplaced)?;
        Some(Displacement { made: Some(&misplaced.made), ..self.caused_by(Deed::PlacedHandle(misplaced), placer) })
    }

    /// An owner means to be in a context that it chose itself. It also means to be in the primary context, whoever made
    /// that current, if nobody took its own context away.
    fn victim_meant_to_be_here(&self, of_thread: &Displacement<'a>) -> bool {
        let moved_itself = of_thread.by.owner() == self.call.mark.owner();
        let was_given_primary = matches!(of_thread.deed, Deed::PlacedThread) && self.here.is_primary();
        moved_itself || was_given_primary
    }

    fn stranded_resource(&self) -> Option<&'a Resource> {
        self.resource.filter(|resource| is_stranded(self.call.process, resource))
    }

    /// Returns the stream that the call named, if its creation was seen.
    fn stream(&self) -> Option<&'a Resource> {
        let (role, handle) = self.call.op.handles().into_iter().find(|(role, _)| *role == Role::Stream)?;
        self.call.process.resources.find(role, handle)
    }

    fn caused_by(&self, deed: Deed<'a>, by: &'a Mark) -> Displacement<'a> {
        let made = match self.resource {
            Some(resource) => Some(&resource.made),
            None => self.home.made.as_ref(),
        };
        Displacement { home: self.home, here: self.here, deed, by, made }
    }
}

/// The displacement under which a call succeeded: its owner had made one context current, another
/// owner changed that, and it has not chosen again.
pub fn unnoticed<'a>(call: &Call<'a>) -> Option<Displacement<'a>> {
    let Call { process, op, mark, .. } = *call;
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
