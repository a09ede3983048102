//! What a process's calls do to the order of its streams.

use super::{Clock, StreamId, StreamOrder};
use crate::event::calls::{Reach, StreamSort};
use crate::event::{Handle, Op, ResourceKind, Role, Tid, Work};
use crate::world::{ContextKind, Mark, Process};
use std::collections::BTreeMap;

/// Past this many streams, the order starts over. Past this many events, their clocks do.
const MOST_STREAMS: usize = 1024;
const MOST_EVENTS: usize = 4096;

/// A stream as calls name it. The default streams have no handle of their own, and go by their context's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum StreamName {
    Legacy { context: Handle },
    PerThread { context: Handle, tid: Tid },
    Made(Handle),
}

/// A process's streams and events, by the handles that its calls use.
#[derive(Clone, Debug, Default)]
pub struct Streams {
    pub order: StreamOrder,
    ids: BTreeMap<StreamName, StreamId>,
    /// The work that each event was last recorded after.
    events: BTreeMap<Handle, Clock>,
}

impl Streams {
    fn destroy(&mut self, name: StreamName) {
        if let Some(id) = self.ids.remove(&name) {
            self.order.destroy_stream(id);
        }
    }

    pub(in crate::world) fn weight(&self) -> usize {
        self.order.weight() + self.events.len()
    }
}

/// Whether a sync waits for a whole context, rather than for an event or a stream.
fn syncs_context(op: &Op, mark: &Mark) -> bool {
    let names_less = !op.stream().is_null() || !op.handle(Role::Event).is_null();
    !names_less && mark.origin.row().is_some_and(|row| row.reach() == Reach::Context)
}

impl Process {
    /// The handle of the context that the thread's work goes into, or null if that is not known.
    fn context_handle(&self, tid: Tid) -> Handle {
        self.workplace(tid).map_or(Handle::NULL, |context| context.handle)
    }

    /// The stream that a thread means by a handle. It gets its id at its first use.
    fn stream_id(&mut self, tid: Tid, handle: Handle) -> StreamId {
        let current = self.context_handle(tid);
        let name = match handle {
            Handle::NULL => StreamName::Legacy { context: current },
            Handle::PER_THREAD_STREAM => StreamName::PerThread { context: current, tid },
            _ => StreamName::Made(handle),
        };
        if let Some(id) = self.streams.ids.get(&name) {
            return *id;
        }
        let known = self.resources.find(Role::Stream, handle);
        let context = known.and_then(|stream| self.home_of(stream)).map_or(current, |home| home.handle);
        let sort = match (name, known) {
            (StreamName::Legacy { .. }, _) => StreamSort::Default,
            (StreamName::PerThread { .. }, _) => StreamSort::Blocking,
            (_, Some(stream)) if stream.is_non_blocking => StreamSort::NonBlocking,
            (_, Some(_)) => StreamSort::Blocking,
            (_, None) => StreamSort::Unknown,
        };
        if self.streams.order.stream_count() >= MOST_STREAMS {
            self.launches.stop_listing();
            self.streams = Streams::default();
        }
        let id = self.streams.order.add_stream(context, sort);
        self.streams.ids.insert(name, id);
        id
    }

    /// What a successful sync has waited for.
    fn synced_by(&mut self, op: &Op, mark: &Mark) -> Clock {
        let event = op.handle(Role::Event);
        if !event.is_null() {
            return self.streams.events.get(&event).cloned().unwrap_or_default();
        }
        if !syncs_context(op, mark) {
            let stream = self.stream_id(mark.tid, op.stream());
            return self.streams.order.synced_by(stream);
        }
        let named = op.handle(Role::Context);
        let context = if named.is_null() { self.context_handle(mark.tid) } else { named };
        self.streams.order.work_in(|other| self.covers(context, other))
    }

    /// Whether a wait for all of one context is also for the work in another, as a primary's is for its green ones'.
    pub(in crate::world) fn covers(&self, waiting: Handle, other: Handle) -> bool {
        let Some(whole) = self.context_at(waiting) else { return waiting == other };
        let Some(part) = self.context_at(other) else { return false };
        whole.id == part.id || whole.is_primary() && part.kind == ContextKind::Green && part.device == whole.device
    }

    /// Applies a successful call.
    pub(in crate::world) fn order_call(&mut self, op: &Op, mark: &Mark) {
        let event = op.handle(Role::Event);
        match *op {
            // Work that a capture takes does not run. The capture keeps an order of its own.
            Op::Use { .. } if self.captures.of(mark.tid, op.stream()).is_some() => {}
            Op::Use { work: work @ (Work::Launch | Work::Copy), .. } => {
                let stream = self.stream_id(mark.tid, op.stream());
                let stamp = self.streams.order.queue(stream);
                if work == Work::Launch && self.poisoned.is_none() {
                    self.launches.add(mark, stamp);
                }
            }
            Op::Use { work: Work::Record, .. } => {
                let stream = self.stream_id(mark.tid, op.stream());
                if self.streams.events.len() >= MOST_EVENTS {
                    self.streams.events.clear();
                }
                self.streams.events.insert(event, self.streams.order.position(stream));
            }
            Op::Use { work: Work::Wait, .. } => {
                let stream = self.stream_id(mark.tid, op.stream());
                if let Some(recorded) = self.streams.events.get(&event) {
                    self.streams.order.wait(stream, recorded);
                }
            }
            Op::Use { work: Work::Sync, .. } => {
                let synced = self.synced_by(op, mark);
                self.streams.order.finish(&synced);
                self.launches.drop_finished(&self.streams.order, syncs_context(op, mark));
            }
            Op::Free { role: Role::Event, .. } => _ = self.streams.events.remove(&event),
            // A new stream's handle may be that of one which died with its context.
            Op::Free { role: Role::Stream, handle, .. } | Op::Make { kind: ResourceKind::Stream, handle, .. } => {
                self.streams.destroy(StreamName::Made(handle));
            }
            _ => {}
        }
    }
}
