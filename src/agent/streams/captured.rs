//! Work that a graph capture takes never runs on its stream. A launch notes it all the same, so that launches need
//! no test, and it is taken out again when the capture ends.

use super::Streams;
use crate::wire::Point;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

/// A stream's part in a capture.
#[derive(Default)]
pub struct Captured {
    /// The tick from which its work is captured, or 0 if it is in no capture.
    pub since: AtomicU64,
    /// The place of the stream on which the capture began.
    first: AtomicU8,
    /// The most that `StreamSlot::unlisted` can be for the work from before the capture.
    unlisted: AtomicU64,
}

impl Streams {
    fn enter_capture(&self, stream: u8, first: u8) {
        let slot = self.slot(stream);
        let captured = &self.captured[usize::from(stream)];
        let since = self.tick();
        let has_work = slot.unfinished().next().is_some();
        captured.unlisted.store(if has_work { since } else { slot.unlisted.load(Relaxed) }, Relaxed);
        captured.first.store(first, Relaxed);
        captured.since.store(since, Relaxed);
    }

    pub fn is_captured(&self, stream: u8) -> bool {
        self.captured[usize::from(stream)].since.load(Relaxed) != 0
    }

    pub fn begin_capture(&self, stream: u8) {
        self.enter_capture(stream, stream);
    }

    /// A stream joins a capture by waiting for an event that was recorded in it.
    pub fn join_capture(&self, stream: u8, event: Point) {
        let other = &self.captured[usize::from(event.stream)];
        let is_in_capture = (1..=event.tick).contains(&other.since.load(Relaxed));
        if is_in_capture && self.captured[usize::from(stream)].since.load(Relaxed) == 0 {
            self.enter_capture(stream, other.first.load(Relaxed));
        }
    }

    /// Forgets the captured work of every stream in the capture, and keeps what was queued before it.
    pub fn end_capture(&self, first: u8) {
        for (slot, captured) in self.region.used_streams().iter().zip(&self.captured) {
            let since = captured.since.load(Relaxed);
            if since == 0 || captured.first.load(Relaxed) != first {
                continue;
            }
            for work in &slot.work {
                if work.first.load(Relaxed) >= since {
                    work.number.store(0, Relaxed);
                }
                work.last.fetch_min(since - 1, Relaxed);
            }
            slot.unlisted.fetch_min(captured.unlisted.load(Relaxed), Relaxed);
            captured.since.store(0, Relaxed);
        }
    }
}
