//! When each context was last synchronised, so that a device fault can name the launches since.

use crate::hash::mix;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
struct LastSync {
    context: AtomicU64,
    tick: AtomicU64,
}

#[derive(Default)]
pub struct Syncs {
    /// How many context syncs have begun.
    ticks: AtomicU64,
    /// A context that loses its place to another only keeps more suspects.
    contexts: [LastSync; 32],
}

impl Syncs {
    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.ticks.load(Relaxed)
    }

    fn place(&self, context: u64) -> &LastSync {
        &self.contexts[mix(0, context) as usize % self.contexts.len()]
    }

    /// Returns the tick for `succeeded`. A launch from here on is not covered by that sync.
    pub fn begin(&self) -> u64 {
        self.ticks.fetch_add(1, Relaxed) + 1
    }

    pub fn succeeded(&self, context: u64, tick: u64) {
        self.place(context).context.store(context, Relaxed);
        self.place(context).tick.store(tick, Relaxed);
    }

    /// Whether a good sync of the context has begun since this tick.
    pub fn covers(&self, context: u64, tick: u64) -> bool {
        self.place(context).context.load(Relaxed) == context && self.place(context).tick.load(Relaxed) > tick
    }
}
