//! The right to add records and change tables. Readers see all of a change or none.

use crate::platform::{process, threads};
use crate::wire::{Record, Region, Ring};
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
    let (mut attempt, mut edition) = (0, 0);
    while attempt < PATIENCE && lock.swap(true, Acquire) {
        threads::give_way(attempt);
        let before = std::mem::replace(&mut edition, region.header.edition.load(Relaxed));
        attempt = if before == edition { attempt + 1 } else { 0 };
    }
}

fn append<const N: usize>(ring: &Ring<N>, record: &Record) {
    let head = ring.head.load(Relaxed);
    fence(Release);
    record.store(&ring.records[head as usize % N]);
    ring.head.store(head.wrapping_add(1), Release);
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

    /// Returns the record's sequence number. One that has no time gets the present.
    pub fn add(&mut self, lane: Lane, record: Record) -> u64 {
        let sequence = self.region.header.sequence.load(Relaxed);
        let time = if record.time == 0 { process::now() } else { record.time };
        let record = Record { sequence, time, ..record };
        match lane {
            Lane::Lifecycle => append(&self.region.lifecycle, &record),
            Lane::Detail => append(&self.region.detail, &record),
        }
        self.region.header.sequence.store(sequence.wrapping_add(1), Release);
        sequence
    }

    /// Adds a lifecycle record that is not a call.
    pub fn note(&mut self, tid: u32, kind: u16, values: &[u64]) {
        self.add(Lane::Lifecycle, Record { tid, ..Record::new(kind, values) });
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let edition = &self.region.header.edition;
        edition.store((edition.load(Relaxed) | 1).wrapping_add(1), Release);
        self.lock.store(false, Release);
    }
}
