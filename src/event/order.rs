//! What `--races` learns: which bytes each piece of work touches, and what orders it.

use super::Name;
pub use super::wire::{Access, Extent, Naming, OnStream, Step};
use serde::{Deserialize, Serialize};

/// A launch, a replay of a graph, a copy or a fill. The event's origin is its call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Touched {
    pub stream: OnStream,
    /// The kernel's name, if it is a launch and the driver has told that.
    pub kernel: Option<Name>,
    /// The graph that it replays, or 0.
    pub graph: u64,
    /// It is empty if the work named no address that could be read.
    pub accesses: Vec<Access>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OrderNews {
    /// From here on all work is recorded, and every step that orders it.
    Checked,
    /// No launch of the thread's next work could be measured, so its writes count as reads.
    Unmeasured,
    Touched(Touched),
    Step(Step),
    /// At the origin's call, pinned host memory that an upload reads was found to have changed.
    HostWrote {
        address: u64,
        bytes: u64,
    },
    /// A pool has handed a block out to the origin's line.
    HandedOut {
        address: u64,
        bytes: u64,
    },
    /// The origin's line has given a block back to its pool.
    TakenBack {
        address: u64,
    },
    /// A graph is ready to be replayed, and names these addresses. The list is empty once it has changed or gone.
    GraphNames {
        graph: u64,
        addresses: Vec<u64>,
    },
}
