//! What a driver call does, whichever of its versions was used.
//!
//! Traces store variants by position: append new ones, and never reorder or change old ones.

use super::{Handle, Ordinal, Pid};
use serde::{Deserialize, Serialize};

/// A handle that a call returns is null until it has succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Init,
    Retain {
        device: Ordinal,
        context: Handle,
    },
    Release {
        device: Ordinal,
        legacy: bool,
    },
    Reset {
        device: Ordinal,
        legacy: bool,
    },
    /// With no device, the current context's flags.
    Flags {
        device: Option<Ordinal>,
        flags: u32,
    },
    Create {
        device: Ordinal,
        context: Handle,
    },
    Destroy {
        context: Handle,
    },
    Attach,
    Detach {
        context: Handle,
    },
    GreenCreate {
        device: Ordinal,
        green: Handle,
    },
    GreenAlias {
        green: Handle,
        context: Handle,
    },
    GreenDestroy {
        green: Handle,
    },
    Push {
        context: Handle,
    },
    Pop,
    Set {
        context: Handle,
    },
    /// `within` is the module of a function, or the stream of a pooled buffer.
    Make {
        kind: ResourceKind,
        handle: Handle,
        bytes: u64,
        within: Handle,
    },
    Free {
        role: Role,
        handle: Handle,
    },
    Use {
        work: Work,
        args: Vec<(Role, Handle)>,
    },
    Fork {
        child: Pid,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ResourceKind {
    Buffer,
    Pitched,
    Managed,
    Pooled,
    Virtual,
    Pinned,
    Stream,
    Event,
    Module,
    Function,
    Library,
}

impl ResourceKind {
    /// In the order of their declaration.
    pub const ALL: [Self; 11] = [
        Self::Buffer,
        Self::Pitched,
        Self::Managed,
        Self::Pooled,
        Self::Virtual,
        Self::Pinned,
        Self::Stream,
        Self::Event,
        Self::Module,
        Self::Function,
        Self::Library,
    ];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Buffer => "buffer",
            Self::Pitched => "pitched buffer",
            Self::Managed => "managed buffer",
            Self::Pooled => "pooled buffer",
            Self::Virtual => "virtual allocation",
            Self::Pinned => "pinned host buffer",
            Self::Stream => "stream",
            Self::Event => "event",
            Self::Module => "module",
            Self::Function => "kernel",
            Self::Library => "library",
        }
    }

    pub fn role(self) -> Role {
        match self {
            Self::Buffer | Self::Pitched | Self::Managed | Self::Pooled | Self::Pinned => Role::Memory,
            Self::Stream => Role::Stream,
            Self::Event => Role::Event,
            Self::Module => Role::Module,
            Self::Function => Role::Function,
            Self::Virtual | Self::Library => Role::Other,
        }
    }

    /// NVIDIA documents that the others outlive their context.
    pub fn dies_with_context(self) -> bool {
        !matches!(self, Self::Pooled | Self::Virtual | Self::Library)
    }
}

/// What a call takes a handle for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Context,
    Memory,
    Stream,
    Event,
    Module,
    Function,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    Launch,
    /// A copy or a fill.
    Copy,
    Sync,
    /// Recording an event in a stream.
    Record,
    /// A question to which an error is a normal answer.
    Ask,
    Other,
}

impl Op {
    /// Whether the call works in the current context, rather than managing contexts or asking.
    pub fn is_work(&self) -> bool {
        match self {
            Op::Make { kind, .. } => *kind != ResourceKind::Library,
            Op::Use { work, .. } => *work != Work::Ask,
            _ => false,
        }
    }

    /// Whether the call can kill a context. If the process died inside it, it is taken to have done so.
    pub fn is_lethal(&self) -> bool {
        matches!(self, Op::Reset { .. } | Op::Release { .. } | Op::Destroy { .. })
    }

    pub fn is_ask(&self) -> bool {
        matches!(self, Op::Use { work: Work::Ask, .. })
    }
}

#[test]
fn every_resource_kind_is_listed_in_order() {
    let stored = (0u8..).map_while(|position| postcard::from_bytes::<ResourceKind>(&[position]).ok());
    assert_eq!(stored.collect::<Vec<_>>(), ResourceKind::ALL);
}
