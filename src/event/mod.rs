//! The vocabulary that scripts, watched programs and traces all speak.
//!
//! Traces store variants by position: append new ones, and never reorder or change old ones.

mod code;
pub mod codec;
mod op;
mod origin;
mod sample;
pub mod wire;

pub use code::Code;
pub use op::{Op, ResourceKind, Role, Work};
pub use origin::{Author, Caller, Frame, Origin};
pub use sample::{GpuMemory, GpuProcess, GpuSample, Reading};

use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

pub type Name = Arc<str>;
/// A process's own number for a device.
pub type Ordinal = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tid(pub u32);

/// A context, address, stream or the like, as the driver names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Handle(pub u64);

impl Handle {
    pub const NULL: Handle = Handle(0);

    pub fn is_null(self) -> bool {
        self == Handle::NULL
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Microseconds since watching began.
    pub time: u64,
    pub pid: Pid,
    pub tid: Tid,
    pub origin: Option<Arc<Origin>>,
    pub what: What,
}

impl Event {
    /// An event that is about the process rather than one of its calls.
    pub fn about(pid: Pid, time: u64, what: What) -> Event {
        Event { time, pid, tid: Tid(pid.0), origin: None, what }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    Call {
        op: Op,
        result: Code,
    },
    /// A process appeared, or the way in which it is watched changed.
    Process {
        parent: Option<Pid>,
        name: Name,
        watch: Watch,
    },
    Device {
        ordinal: Ordinal,
        info: Box<DeviceInfo>,
    },
    ThreadNamed(Name),
    ThreadEnded,
    ExitBegan,
    DriverShutDown,
    Ended(Ending),
    Seen(Seen),
    /// A push that has not been recorded, because its pop may follow at once.
    Open(Handle),
    /// The thread's `Open` pushes have been popped.
    Closed,
    /// Events were overwritten before they were read. After lifecycle events, a snapshot follows.
    Lost {
        lifecycle: u64,
        other: u64,
    },
    SnapshotBegan,
    SnapshotEnded,
    /// How many driver calls the process has made, and how many push and pop pairs were summarised.
    Counts {
        calls: u64,
        pairs: u64,
    },
    /// A script's name for a handle.
    Label {
        handle: Handle,
        name: Name,
    },
    Gpu(Box<GpuSample>),
    /// Why NVML gives no samples.
    NoGpus(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Watch {
    Modelled,
    FromStart,
    /// What happened before is unknown.
    Attached,
    NoCuda,
    /// It uses CUDA, but the hooks are not in place, for this reason.
    Unhooked(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub name: Name,
    pub uuid: Option<Name>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// Only a process's parent is told how it ended.
    Unknown,
}

impl Ending {
    pub fn is_failure(self) -> bool {
        !matches!(self, Ending::Exited(0) | Ending::Unknown)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ending::Exited(status) => write!(f, "exited with {status}"),
            Ending::Signalled(signal) => write!(f, "killed by signal {signal}"),
            Ending::Unknown => write!(f, "ended"),
        }
    }
}

/// State that was read rather than followed. It overrides what the calls implied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    Top(Handle),
    /// Bottom first.
    Stack(Vec<Handle>),
    Primary {
        device: Ordinal,
        context: Handle,
        active: bool,
    },
    Flags {
        device: Ordinal,
        flags: u32,
    },
    Refcount {
        device: Ordinal,
        count: u32,
    },
    /// A live context that is not a primary.
    Context {
        device: Option<Ordinal>,
        context: Handle,
    },
    /// In a snapshot: one more entry on the thread's stack.
    Entry {
        context: Handle,
        pushed: bool,
    },
    /// In a snapshot: references that the origin took, or gave back if negative.
    References {
        device: Ordinal,
        count: i64,
    },
    /// Every launch so far was followed by a good sync. Those that were not come next.
    Synced,
    /// In a snapshot: the thread's stack is not known.
    Unknown,
}

impl DeviceInfo {
    /// A UUID as NVML writes it.
    pub fn spell_uuid(bytes: [u8; 16]) -> Name {
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]).into()
    }
}
