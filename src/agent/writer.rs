//! The right to add records and change tables. Readers see all of a change or none.

use crate::platform::{process, threads};
use crate::wire::{News, Record, Region};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, fence};

/// A lock whose holder does nothing for this many attempts, about two seconds, is taken from it.
const PATIENCE: u32 = 20_000;

#[derive(Clone, Copy)]
pub enum Lane {
    Lifecycle,
    Detail,
}

pub struct Writer<'a> {
    pub region: &'static Region,
    lock: &'a AtomicBool,
}

/// A signal handler can jump away from a thread that holds the lock, and the program must not hang for
/// that. The lock guards only atomics, so taking it from a live holder at worst garbles a record.
#[cold]
fn wait_for(lock: &AtomicBool, region: &Region) {
    let mut attempt = 0;
    let mut edition = 0;
    while attempt < PATIENCE && lock.swap(true, Acquire) {
        threads::give_way(attempt);
        let before = std::mem::replace(&mut edition, region.header.edition.load(Relaxed));
        attempt = if before == edition { attempt + 1 } else { 0 };
    }
}

impl<'a> Writer<'a> {
    pub fn lock(region: &'static Region, lock: &'a AtomicBool) -> Writer<'a> {
        if lock.swap(true, Acquire) {
            wait_for(lock, region);
        }
        let edition = &region.header.edition;
        edition.store(edition.load(Relaxed) | 1, Relaxed);
        fence(Release);
        Writer { region, lock }
    }

    /// Returns the record's sequence number. A `time` of 0 stands for the present.
    pub fn add(&mut self, lane: Lane, tid: u32, time: u64, news: News<'_>) -> u64 {
        let sequence = self.region.header.sequence.load(Relaxed);
        let time = if time == 0 { process::now() } else { time };
        let record = Record { sequence, time, tid, news };
        match lane {
            Lane::Lifecycle => self.region.lifecycle.append(&record),
            Lane::Detail => self.region.detail.append(&record),
        }
        self.region.header.sequence.store(sequence.wrapping_add(1), Release);
        sequence
    }

    /// Adds a lifecycle record of the present.
    pub fn note(&mut self, tid: u32, news: News<'_>) {
        self.add(Lane::Lifecycle, tid, 0, news);
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let edition = &self.region.header.edition;
        edition.store((edition.load(Relaxed) | 1).wrapping_add(1), Release);
        self.lock.store(false, Release);
    }
}
