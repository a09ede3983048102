//! The calls of one thread that need no second record, and how often each failure was recorded.

use crate::hash::{self, Map};
use crate::platform::rarely;
use crate::platform::threads::Uninterrupted;

/// Past this many entries it starts over.
const REMEMBERED: usize = 8192;

#[derive(Default)]
pub struct Recorded {
    /// The latest key that was asked for, with its value.
    latest: (u64, u64),
    all: Map<u64, u64>,
}

impl Recorded {
    #[inline(always)]
    pub fn get(&mut self, key: u64) -> Option<u64> {
        if self.latest.0 != key {
            rarely();
            self.latest = (key, *self.all.get(&key)?);
        }
        Some(self.latest.1)
    }

    pub fn set(&mut self, key: u64, value: u64) {
        let _guard = Uninterrupted::begin();
        hash::cache(&mut self.all, REMEMBERED, key, value);
        self.latest = (key, value);
    }
}
