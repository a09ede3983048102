//! What is learnt about the inside of a pool: a framework's caching allocator, or one of the driver's own.
//!
//! The event's origin names the pool's owner. Single blocks never become events, so that a trace grows with lines and
//! with time, and not with allocations.

use super::{Name, Ordinal};
use serde::{Deserialize, Serialize};

/// The owners that are known to serve their arrays from a pool. This only keeps ctxtop from blaming the line that
/// happened to grow such a pool, where it cannot see inside.
pub const POOLING_OWNERS: [&str; 6] = ["torch", "cupy", "jax", "tensorflow", "rmm", "librmm"];

/// One pool's figures on one device, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolFigures {
    /// Tells it from the process's other pools.
    pub id: u32,
    pub device: Ordinal,
    /// What its live blocks take.
    pub used: u64,
    /// What it has from the driver. The rest of this is cache.
    pub reserved: u64,
    /// The least that was in use since the previous figures.
    pub floor: u64,
    /// The most that has ever been in use, and what was reserved at that moment.
    pub most_used: u64,
    pub reserved_at_most: u64,
}

/// A number of live blocks, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blocks {
    pub bytes: u64,
    pub count: u64,
}

/// The live blocks that one line has taken from one pool. The origin is a call of that line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LineFigures {
    /// Tells it from the process's other lines.
    pub id: u32,
    pub pool: u32,
    pub live: Blocks,
    /// The fewest bytes that were live since the previous figures.
    pub floor: u64,
    /// When the live blocks were made, on average. It is on the clock of `Event::time`.
    pub made: u64,
    /// What it had when the process's live blocks took most.
    pub at_peak: Blocks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PoolNews {
    Pool(PoolFigures),
    Line(LineFigures),
    /// The pool has given up on the origin's request, and raises an error. It may never have asked the driver.
    Refused {
        device: Ordinal,
        bytes: u64,
    },
    /// Since a refusal, the pool has served the origin's request.
    Served {
        bytes: u64,
    },
    /// `--tensors` is on from here.
    Followed,
    /// The owner's pools are no longer followed, for this reason. With no origin, that is every framework's but PyTorch's.
    Stopped(Name),
}

impl Blocks {
    pub fn add(&mut self, other: Blocks) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.count = self.count.saturating_add(other.count);
    }
}
