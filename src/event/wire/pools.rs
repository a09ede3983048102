//! What is inside the pools. It changes with every allocation, so it is state that readers sample, and not records.

use super::record::{Site, Source};
use super::words::{Field, structure};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

pub const MAX_POOLS: usize = 256;
pub const MAX_PATHS: usize = 8192;
/// The times at which blocks were made are counted in this many nanoseconds, from `Header::started`.
pub const BLOCK_TIME_UNIT: u64 = 10_000_000;

/// One pool on one device. What each allocation touches lies in the first cache line.
#[repr(C, align(64))]
pub struct PoolSlot {
    pub used: AtomicU64,
    pub reserved: AtomicU64,
    /// The least that has been in use since a reader last raised this.
    pub floor: AtomicU64,
    pub most_used: AtomicU64,
    pub reserved_at_most: AtomicU64,
    /// The size of the request that it last refused, until it has served as much. Otherwise 0.
    pub refused: AtomicU64,
    /// 1 if its figures are kept up.
    pub is_live: AtomicU32,
    /// 1 once one of its blocks has been followed.
    pub has_blocks: AtomicU32,
    /// The most that it has served at once since the refusal.
    pub served: AtomicU64,
    /// A call of its owner's.
    pub site: AtomicU64,
    pub hook: AtomicU32,
    pub device: AtomicU32,
}

structure! {
    /// A copy of a `PoolSlot`, with its place in the table.
    pub struct PoolReading {
        pub id: u8,
        pub source: Source,
        pub device: u32,
        pub used: u64,
        pub reserved: u64,
        pub floor: u64,
        pub most_used: u64,
        pub reserved_at_most: u64,
    }
}

impl PoolSlot {
    pub fn source(&self) -> Source {
        Source { hook: self.hook.load(Relaxed) as u16, site: Site::unpack(self.site.load(Relaxed)) }
    }

    pub fn read(&self, id: u8) -> Option<PoolReading> {
        if self.is_live.load(Acquire) == 0 {
            return None;
        }
        let used = self.used.load(Relaxed);
        Some(PoolReading {
            id,
            source: self.source(),
            device: self.device.load(Relaxed),
            used,
            // The two are written one after the other.
            reserved: self.reserved.load(Relaxed).max(used),
            floor: self.floor.load(Relaxed).min(used),
            most_used: self.most_used.load(Relaxed),
            reserved_at_most: self.reserved_at_most.load(Relaxed),
        })
    }
}

/// The live blocks that one call path has taken from one pool. A slot is never given to another path.
#[repr(C)]
pub struct PathSlot {
    pub bytes: AtomicU64,
    pub count: AtomicU64,
    /// As in `PoolSlot`.
    pub floor: AtomicU64,
    /// The sum of the times at which they were made.
    pub times: AtomicU64,
    /// The value of `Header::peaks` at its latest change, and what it had before it first changed after that peak.
    pub changed_after_peak: AtomicU64,
    pub bytes_at_peak: AtomicU64,
    pub count_at_peak: AtomicU64,
    /// It is empty for blocks whose line is not known.
    pub site: AtomicU64,
    pub hook: AtomicU32,
    pub pool: AtomicU32,
}

/// A copy of a `PathSlot`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PathReading {
    pub source: Source,
    pub pool: u8,
    pub bytes: u64,
    pub count: u64,
    pub floor: u64,
    pub times: u64,
    pub bytes_at_peak: u64,
    pub count_at_peak: u64,
}

impl PathSlot {
    /// `peaks` is `Header::peaks`. A path that has not changed since the latest peak still has what it had then.
    pub fn read(&self, peaks: u64) -> PathReading {
        let bytes = self.bytes.load(Relaxed);
        let count = self.count.load(Relaxed);
        let has_changed = self.changed_after_peak.load(Relaxed) == peaks;
        PathReading {
            source: Source { hook: self.hook.load(Relaxed) as u16, site: Site::unpack(self.site.load(Relaxed)) },
            pool: self.pool.load(Relaxed) as u8,
            bytes,
            count,
            floor: self.floor.load(Relaxed).min(bytes),
            times: self.times.load(Relaxed),
            bytes_at_peak: if has_changed { self.bytes_at_peak.load(Relaxed) } else { bytes },
            count_at_peak: if has_changed { self.count_at_peak.load(Relaxed) } else { count },
        }
    }
}
