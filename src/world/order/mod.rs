//! The one model of which work on the GPU comes before which.
//!
//! Each stream has a clock, which names all the work that its next work must wait for. Recording an event copies the
//! clock, and waiting for the event joins the copy in. A sync joins it into the clock of finished work. The suspects of
//! a device fault, what a wait is behind, the streams of a capture and races are all read from here.

mod calls;
mod clock;
#[cfg(test)]
mod tests;

pub(super) use calls::Streams;
pub use clock::{Clock, Stamp, StreamId};

use crate::event::Handle;
use crate::event::calls::StreamSort;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
struct Stream {
    /// The default stream's rules hold only among the streams of one context.
    context: Handle,
    sort: StreamSort,
    /// Its own work so far, and all that comes before that.
    clock: Clock,
    /// It takes no more work, though what it has may still be running.
    is_destroyed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct StreamOrder {
    streams: BTreeMap<StreamId, Stream>,
    finished: Clock,
    next_id: u64,
}

/// Whether new work on a stream of one sort waits, unasked, for earlier work on another stream of its context.
///
/// The legacy default stream and the blocking streams wait for each other. A stream of unknown sort may be blocking.
fn waits_unasked(later: StreamSort, earlier: StreamSort) -> bool {
    let has_default = later == StreamSort::Default || earlier == StreamSort::Default;
    has_default && later != StreamSort::NonBlocking && earlier != StreamSort::NonBlocking
}

impl StreamOrder {
    pub fn add_stream(&mut self, context: Handle, sort: StreamSort) -> StreamId {
        let id = StreamId(self.next_id);
        self.next_id += 1;
        self.streams.insert(id, Stream { context, sort, clock: Clock::default(), is_destroyed: false });
        id
    }

    pub fn destroy_stream(&mut self, id: StreamId) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.is_destroyed = true;
        }
    }

    /// All the work that anything queued on the stream now would come after.
    pub fn position(&self, id: StreamId) -> Clock {
        let Some(own) = self.streams.get(&id) else { return Clock::default() };
        let mut position = own.clock.clone();
        if own.sort != StreamSort::NonBlocking {
            for other in self.streams.values() {
                if other.context == own.context && waits_unasked(own.sort, other.sort) {
                    position.join(&other.clock);
                }
            }
        }
        position
    }

    /// Makes the stream's later work wait for `earlier`, as a wait for an event does.
    pub fn wait(&mut self, id: StreamId, earlier: &Clock) {
        let mut position = self.position(id);
        position.join(earlier);
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.clock = position;
        }
    }

    /// What an event stands for. A record takes its place in the stream, so one on the default stream orders others.
    pub fn record(&mut self, id: StreamId) -> Clock {
        self.wait(id, &Clock::default());
        self.position(id)
    }

    /// Adds a piece of work to a stream.
    pub fn queue(&mut self, id: StreamId) -> Stamp {
        self.wait(id, &Clock::default());
        match self.streams.get_mut(&id) {
            Some(stream) => stream.clock.advance(id),
            None => Stamp { stream: id, number: 0 },
        }
    }

    /// Whether an event can be recorded on `earlier` in the context of `later`.
    pub fn can_wait(&self, later: StreamId, earlier: StreamId) -> bool {
        let both = self.streams.get(&later).zip(self.streams.get(&earlier));
        both.is_some_and(|(later, earlier)| later.context == earlier.context && !earlier.is_destroyed)
    }

    /// The stream's latest work, or none that any clock lacks.
    pub fn latest(&self, id: StreamId) -> Stamp {
        Stamp { stream: id, number: self.streams.get(&id).map_or(0, |stream| stream.clock.count(id)) }
    }

    /// The work that a sync of the stream waits for. Only the legacy default stream waits for others by being synced.
    pub fn synced_by(&self, id: StreamId) -> Clock {
        match self.streams.get(&id) {
            Some(stream) if stream.sort != StreamSort::Default => stream.clock.clone(),
            _ => self.position(id),
        }
    }

    /// All the work of the contexts that `is_wanted` picks, and what that comes after.
    pub fn work_in(&self, is_wanted: impl Fn(Handle) -> bool) -> Clock {
        let mut all = Clock::default();
        for stream in self.streams.values().filter(|stream| is_wanted(stream.context)) {
            all.join(&stream.clock);
        }
        all
    }

    /// Notes that the host has seen this work finish.
    pub fn finish(&mut self, work: &Clock) {
        self.finished.join(work);
        self.forget_finished_streams();
    }

    /// The work of a stream that has been forgotten has finished.
    pub fn has_finished(&self, work: Stamp) -> bool {
        self.finished.includes(work) || !self.streams.contains_key(&work.stream)
    }

    pub fn have_finished(&self, work: &Clock) -> bool {
        self.finished.covers(work, |stream| self.streams.contains_key(&stream))
    }

    /// A program may make and destroy streams without end, so the clocks keep only those that still matter.
    fn forget_finished_streams(&mut self) {
        let mut over = Vec::new();
        for (id, stream) in &self.streams {
            if stream.is_destroyed && self.have_finished(&stream.clock) {
                over.push(*id);
            }
        }
        if over.is_empty() {
            return;
        }
        self.streams.retain(|id, _| over.binary_search(id).is_err());
        let kept: Vec<StreamId> = self.streams.keys().copied().collect();
        let is_kept = |id| kept.binary_search(&id).is_ok();
        for stream in self.streams.values_mut() {
            stream.clock.keep_streams(is_kept);
        }
        self.finished.keep_streams(is_kept);
    }

    pub fn stream_count(&self) -> usize {
        self.streams.len()
    }

    pub(super) fn weight(&self) -> usize {
        // An entry of a clock is about an eighth of the items that weights count.
        self.streams.values().map(|stream| 1 + stream.clock.len() / 8).sum()
    }
}
