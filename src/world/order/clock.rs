//! A clock names a set of work: for each stream, how much of that stream's work is in it.

use std::collections::BTreeMap;

/// One stream's whole life. The driver reuses a destroyed stream's handle, but no id is given twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub(super) u64);

/// One piece of work: its stream, and its number there, which counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub stream: StreamId,
    pub(super) number: u64,
}

/// A stream runs its work in order, so any set that is closed under "comes before" is one count for each stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clock(BTreeMap<StreamId, u64>);

impl Clock {
    pub fn includes(&self, work: Stamp) -> bool {
        self.count(work.stream) >= work.number
    }

    pub(super) fn count(&self, stream: StreamId) -> u64 {
        self.0.get(&stream).copied().unwrap_or(0)
    }

    /// Adds one more piece of the stream's work, and returns it.
    pub(super) fn advance(&mut self, stream: StreamId) -> Stamp {
        let count = self.0.entry(stream).or_default();
        *count += 1;
        Stamp { stream, number: *count }
    }

    /// Whether it includes all the work in another clock, but for that of streams which `is_known` does not know.
    pub(super) fn covers(&self, other: &Clock, is_known: impl Fn(StreamId) -> bool) -> bool {
        other.0.iter().all(|(stream, count)| self.count(*stream) >= *count || !is_known(*stream))
    }

    /// Adds all the work in another clock.
    pub fn join(&mut self, other: &Clock) {
        for (stream, count) in &other.0 {
            let own = self.0.entry(*stream).or_default();
            *own = (*own).max(*count);
        }
    }

    pub(super) fn keep_streams(&mut self, is_kept: impl Fn(StreamId) -> bool) {
        self.0.retain(|stream, _| is_kept(*stream));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}
