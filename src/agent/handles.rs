//! The streams and events that have been destroyed, and the streams on which captures have begun.

use crate::hash::mix;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const DESTROYED: usize = 1024;
const CAPTURES: usize = 64;

/// By their hashes. One that loses its place to another is forgotten.
pub struct Destroyed([AtomicU64; DESTROYED]);

/// Each by the key of its first stream.
pub struct Captures {
    open: AtomicU64,
    keys: [AtomicU64; CAPTURES],
}

impl Destroyed {
    pub fn new() -> Destroyed {
        Destroyed([const { AtomicU64::new(0) }; DESTROYED])
    }

    #[inline(always)]
    fn place(&self, handle: u64) -> &AtomicU64 {
        &self.0[mix(0, handle) as usize % DESTROYED]
    }

    pub fn add(&self, handle: u64) {
        self.place(handle).store(handle, Relaxed);
    }

    /// The driver has given its address to something new.
    pub fn remove(&self, handle: u64) {
        let _ = self.place(handle).compare_exchange(handle, 0, Relaxed, Relaxed);
    }

    #[inline(always)]
    pub fn has(&self, handle: u64) -> bool {
        handle != 0 && self.place(handle).load(Relaxed) == handle
    }
}

impl Captures {
    pub fn new() -> Captures {
        Captures { open: AtomicU64::new(0), keys: [const { AtomicU64::new(0) }; CAPTURES] }
    }

    #[inline(always)]
    pub fn are_open(&self) -> bool {
        self.open.load(Relaxed) != 0
    }

    pub fn has(&self, key: u64) -> bool {
        self.keys.iter().any(|own| own.load(Relaxed) == key)
    }

    fn replace(&self, old: u64, new: u64) -> bool {
        self.keys.iter().any(|key| key.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
    }

    pub fn begin(&self, key: u64) {
        if !self.has(key) && self.replace(0, key) {
            self.open.fetch_add(1, Relaxed);
        }
    }

    pub fn end(&self, key: u64) {
        if key != 0 && self.are_open() && self.replace(key, 0) {
            self.open.fetch_sub(1, Relaxed);
        }
    }
}
