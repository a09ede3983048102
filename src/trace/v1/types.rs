//! Version 1's types, as released. Postcard stores fields and variants by position, so nothing here may change.

use serde::Deserialize;
use std::sync::Arc;

pub type Text = Arc<str>;

#[derive(Deserialize)]
pub struct Block<'a> {
    /// The tables of frames and origins start over with this block.
    pub fresh: bool,
    pub frames: Vec<Frame>,
    pub origins: Vec<Origin>,
    pub events: &'a [u8],
}

#[derive(Deserialize)]
pub struct Frame {
    pub function: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub module: Option<Text>,
    pub source: Option<Text>,
    pub user: bool,
}

#[derive(Deserialize)]
pub struct Origin {
    pub call: Text,
    pub owner: Text,
    /// A copy of the runtime has "'s runtime" at its end.
    pub holder: Text,
    pub author: Author,
    pub inferred: bool,
    pub depth: u32,
    pub frames: Vec<u32>,
}

#[derive(Deserialize)]
pub enum Author {
    User,
    Package,
    Vendor,
    Script,
}

#[derive(Deserialize)]
pub struct Event {
    pub elapsed: i64,
    pub pid: u32,
    pub tid: u32,
    pub origin: u32,
    pub what: What,
}

#[derive(Deserialize)]
pub enum What {
    Call { op: Op, result: u32 },
    Process { parent: Option<u32>, name: Text, watch: Watch },
    Device { ordinal: u32, name: Text, uuid: Option<Text>, bytes: Option<u64> },
    ThreadNamed(Text),
    ThreadEnded,
    ExitBegan,
    DriverShutDown,
    Ended(Ending),
    Seen(Seen),
    Open(u64),
    Closed,
    Lost { lifecycle: u64, other: u64 },
    SnapshotBegan,
    SnapshotEnded,
    Counts { calls: u64, pairs: u64 },
    Label { handle: u64, name: Text },
    Gpu(Box<GpuSample>),
    NoGpus(Text),
}

#[derive(Deserialize)]
pub enum Op {
    Init,
    Retain { device: u32, context: u64 },
    Release { device: u32, legacy: bool },
    Reset { device: u32, legacy: bool },
    Flags { device: Option<u32>, flags: u32 },
    Create { device: u32, context: u64 },
    Destroy { context: u64 },
    Attach,
    Detach { context: u64 },
    GreenCreate { device: u32, green: u64 },
    GreenAlias { green: u64, context: u64 },
    GreenDestroy { green: u64 },
    Push { context: u64 },
    Pop,
    Set { context: u64 },
    Make { kind: ResourceKind, handle: u64, bytes: u64, within: u64 },
    Free { role: Role, handle: u64 },
    Use { work: Work, args: Vec<(Role, u64)> },
    Fork { child: u32 },
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
pub enum Role {
    Context,
    Memory,
    Stream,
    Event,
    Module,
    Function,
    Other,
}

#[derive(Deserialize)]
pub enum Work {
    Launch,
    Copy,
    Sync,
    Record,
    Ask,
    Other,
}

#[derive(Deserialize)]
pub enum Watch {
    Modelled,
    FromStart,
    Attached,
    NoCuda,
    Unhooked(Text),
}

#[derive(Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    Unknown,
}

#[derive(Deserialize)]
pub enum Seen {
    Top(u64),
    Stack(Vec<u64>),
    Primary { device: u32, context: u64, active: bool },
    Flags { device: u32, flags: u32 },
    Refcount { device: u32, count: u32 },
    Context { device: Option<u32>, context: u64 },
    Entry { context: u64, pushed: bool },
    References { device: u32, count: i64 },
    Synced,
    Unknown,
}

#[derive(Deserialize)]
pub struct GpuSample {
    pub index: u32,
    pub name: Text,
    pub uuid: Result<Text, Text>,
    /// Used, reserved, free and total.
    pub memory: Result<[u64; 4], Text>,
    pub utilisation: Result<u32, Text>,
    pub processes: Result<Vec<GpuProcess>, Text>,
}

#[derive(Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub bytes: Result<u64, Text>,
}
