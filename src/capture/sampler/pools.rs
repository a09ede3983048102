//! Samples what is inside the pools: often at first, so that a short run has a curve, and later once a second.

use super::MILLISECOND;
use crate::capture::reader::Raw;
use crate::capture::region::View;
use crate::event::wire::{PathReading, PoolReading};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const SHORTEST_PAUSE: u64 = 100 * MILLISECOND;
const LONGEST_PAUSE: u64 = 1000 * MILLISECOND;
/// In between, the pause is one part in this many of the time so far.
const PARTS: u64 = 100;

pub struct PoolSample {
    pub time: u64,
    pub follows_tensors: bool,
    pub pools: Vec<PoolReading>,
    pub paths: Vec<PathReading>,
}

#[derive(Default)]
pub struct PoolSampler {
    first: Option<u64>,
    latest: u64,
}

impl PoolSampler {
    pub fn sample_if_due(&mut self, view: &View, now: u64, out: &mut Vec<Raw>) {
        let so_far = now - *self.first.get_or_insert(now);
        if now - self.latest >= (so_far / PARTS).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) {
            self.sample(view, now, out);
        }
    }

    /// Reads every slot, and raises its floor again for the next sample.
    pub fn sample(&mut self, view: &View, now: u64, out: &mut Vec<Raw>) {
        self.latest = now;
        let region = view.region();
        let follows_tensors = region.header.depth.load(Relaxed) != 0;
        let mut sample = PoolSample { time: now, follows_tensors, pools: Vec::new(), paths: Vec::new() };
        // The paths are counted first, so that each one's pool is among those that are read.
        let paths = region.used_paths();
        for (id, slot) in (0..=u8::MAX).zip(region.used_pools()) {
            sample.pools.extend(slot.read(id));
            slot.floor.store(slot.used.load(Relaxed), Relaxed);
        }
        let peaks = region.header.peaks.load(Acquire);
        for slot in paths {
            let reading = slot.read(peaks);
            if reading.floor != reading.bytes {
                slot.floor.store(reading.bytes, Relaxed);
            }
            sample.paths.push(reading);
        }
        if follows_tensors || !sample.pools.is_empty() {
            out.push(Raw::Pools(Box::new(sample)));
        }
    }
}
