//! Finding a launch's line takes a good part of what the launch itself does. So while a thread launches very many
//! kernels a second, each kernel's line is found only now and then, and stands for the launches in between.

use crate::hash::{self, Map};
use crate::platform::process;
use crate::platform::threads::Uninterrupted;
use crate::wire::Site;

/// A thread is busy if it takes at most this many nanoseconds for a launch, which is 10,000 a second.
const BUSY: u64 = 100_000;
/// The pace is measured over this many launches, or until they can no longer be quick enough.
const WINDOW: u64 = 256;
/// A line that has been found stands for this many further launches of its kernel.
const REUSES: u32 = 255;
const MOST_KERNELS: usize = 8192;

pub struct Sample {
    /// It is marked as sampled.
    pub site: Site,
    /// The streams' tick at which the kernel was last listed as unfinished.
    pub listed_at: u64,
    /// The sample is void once this differs from `Thread::age`.
    age: u64,
    reuses_left: u32,
}

#[derive(Default)]
pub struct Pace {
    /// How many launches there have been since `window_began`.
    launches: u64,
    /// By a key for the kernel and its stream. It is empty unless the thread is busy.
    samples: Map<u64, Sample>,
    window_began: u64,
    is_busy: bool,
}

impl Pace {
    /// Counts a launch, and returns the sample that may stand for it.
    #[inline(always)]
    pub fn reuse(&mut self, key: u64, age: u64) -> Option<&mut Sample> {
        self.launches += 1;
        let sample = self.samples.get_mut(&key)?;
        if sample.age != age || sample.reuses_left == 0 {
            return None;
        }
        sample.reuses_left -= 1;
        Some(sample)
    }

    /// Measures the pace at a launch whose line has been found, and returns whether the thread is busy.
    pub fn is_busy(&mut self) -> bool {
        let now = process::now();
        let elapsed = now - self.window_began;
        if self.launches >= WINDOW || elapsed > WINDOW * BUSY {
            self.is_busy = elapsed <= self.launches * BUSY;
            self.window_began = now;
            self.launches = 0;
            if !self.is_busy {
                self.samples.clear();
            }
        }
        self.is_busy
    }

    pub fn keep(&mut self, key: u64, age: u64, site: Site, listed_at: u64) {
        let sample = Sample { site, listed_at, age, reuses_left: REUSES };
        if let Some(old) = self.samples.get_mut(&key) {
            *old = sample;
            return;
        }
        let _guard = Uninterrupted::begin();
        hash::cache(&mut self.samples, MOST_KERNELS, key, sample);
    }
}
