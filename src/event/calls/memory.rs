//! What memory is held for, and what a call does to it beyond its class.

use super::ResourceKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
pub enum Purpose {
    // What an owner asks for. The agent counts these.
    Buffers,
    /// Virtual allocations, until they are released and no longer mapped.
    Mapped,
    /// What a stream-ordered pool reserves.
    Pool,
    Managed,
    Pinned,
    // What the driver takes for itself. These are inferred from NVML.
    Contexts,
    Streams,
    Modules,
    /// Local memory, the heap, and code that is loaded at its first launch.
    Kernels,
    Graphs,
    Arrays,
}

impl Purpose {
    pub const ALL: &[Purpose] = &[
        Purpose::Buffers,
        Purpose::Mapped,
        Purpose::Pool,
        Purpose::Managed,
        Purpose::Pinned,
        Purpose::Contexts,
        Purpose::Streams,
        Purpose::Modules,
        Purpose::Kernels,
        Purpose::Graphs,
        Purpose::Arrays,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Purpose::Buffers => "buffers",
            Purpose::Mapped => "mapped",
            Purpose::Pool => "pool",
            Purpose::Managed => "managed",
            Purpose::Pinned => "pinned",
            Purpose::Contexts => "contexts",
            Purpose::Streams => "streams",
            Purpose::Modules => "modules",
            Purpose::Kernels => "kernels",
            Purpose::Graphs => "graphs",
            Purpose::Arrays => "arrays",
        }
    }

    /// None for a resource that takes too little to tell.
    pub fn of(kind: ResourceKind) -> Option<Purpose> {
        Some(match kind {
            ResourceKind::Buffer | ResourceKind::Pitched => Purpose::Buffers,
            ResourceKind::Virtual => Purpose::Mapped,
            ResourceKind::Pooled => Purpose::Pool,
            ResourceKind::Managed => Purpose::Managed,
            ResourceKind::Pinned | ResourceKind::Registered => Purpose::Pinned,
            ResourceKind::Stream => Purpose::Streams,
            ResourceKind::Module | ResourceKind::Library => Purpose::Modules,
            ResourceKind::Function => Purpose::Kernels,
            ResourceKind::Event | ResourceKind::Imported => return None,
        })
    }

    /// Whether it is device memory that an owner asked for, and so counts as that owner's.
    pub fn is_owned(self) -> bool {
        matches!(self, Purpose::Buffers | Purpose::Mapped | Purpose::Pool | Purpose::Managed)
    }

    pub fn is_inferred(self) -> bool {
        !self.is_owned() && self != Purpose::Pinned
    }

    /// Whether NVML's figure for a process has it.
    pub fn is_in_nvml(self) -> bool {
        !matches!(self, Purpose::Managed | Purpose::Pinned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Map,
    Unmap,
    /// It takes one more reference to the virtual allocation at an address.
    RetainAllocation,
    MakePool,
    /// It gives the handle of a pool that the driver has made, and so shows where that pool's memory is.
    FindPool,
    /// It may make a pool give back some of its reserve.
    TrimPool,
    DestroyPool,
    /// The driver takes or gives back memory of its own, so each such call is recorded.
    Costs(Purpose),
}
