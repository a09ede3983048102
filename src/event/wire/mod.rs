//! The memory that the agent shares with its readers. Standard library only: the agent compiles it too.
//!
//! The agent never waits for a reader. It overwrites its two rings, and readers, of which there may
//! be any number, notice what they missed. The tables hold the present state for such a reader.
#![allow(dead_code, reason = "the agent uses one half and the reader the other")]

mod class;

pub use class::{Class, base_name};

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed};

pub const MAGIC: u64 = u64::from_le_bytes(*b"ctxtop\0\0");
/// Raise it with any change to this module. Agent and reader must agree exactly.
pub const VERSION: u64 = 1;
pub const REGION_NAME: &str = "ctxtop-region";
pub const AGENT_PREFIX: &str = "ctxtop-agent";
pub const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
/// The injection library that the agent displaced, and loads in turn.
pub const CHAIN_VARIABLE: &str = "CTXTOP_CHAIN";
/// If the agent's folder starts with this, a ctxtop listens at the abstract socket of that name.
pub const FOLDER_PREFIX: &str = "ctxtop-run-";

/// The runtime's private table of driver functions, and its entry for a primary's handle.
pub static PRIMARY_TABLE: [u8; 16] = 0x6bd5fb6c_5bf4e74a_8987d939_12fd9df9_u128.to_be_bytes();
pub const PRIMARY_TABLE_ENTRY: usize = 2;

pub const MAX_HOOKS: usize = 2048;
pub const MIRRORED_DEPTH: usize = 16;
pub const ARGS: usize = 11;
pub const UNKNOWN: u64 = u64::MAX;

/// Whether a result is a device fault, after which every call in the process fails.
pub fn is_sticky(result: u32) -> bool {
    matches!(result, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721)
}

/// Values of `Header::state`.
pub mod state {
    pub const HOOKED: u64 = 1;
    pub const UNKNOWN_STUBS: u64 = 2;
    /// Attached before CUDA started.
    pub const WAITING: u64 = 3;
    /// Nobody renewed the lease, so the hooks only forward now.
    pub const ASLEEP: u64 = 4;
}

/// Values of `Record::kind`, with their arguments.
pub mod kind {
    /// The call's own. What it made replaces the pointer that received it.
    pub const CALL: u16 = 1;
    /// A call that may kill something, before it is made.
    pub const BEGIN: u16 = 2;
    /// The sequence number of its `BEGIN`.
    pub const END: u16 = 3;
    /// A launch, with the site of an earlier launch of that kernel.
    pub const RECALLED: u16 = 4;
    /// The driver's current context.
    pub const TOP: u16 = 5;
    /// A count, then that many handles, bottom first.
    pub const STACK: u16 = 6;
    /// Device, handle, active, flags, refcount.
    pub const PRIMARY: u16 = 7;
    /// Handle, device.
    pub const CONTEXT: u16 = 8;
    /// Sixteen bytes of name.
    pub const THREAD_START: u16 = 9;
    pub const THREAD_END: u16 = 10;
    pub const EXIT_BEGAN: u16 = 11;
    pub const SHUT_DOWN: u16 = 12;
    pub const SYNCED: u16 = 13;
    /// The forking thread. It is the first record of a forked child.
    pub const FORK: u16 = 14;
    /// The table of devices is filled in.
    pub const DEVICES: u16 = 15;
    /// As exit begins, a push that is open and unrecorded: its context, and its place among those.
    pub const OPEN: u16 = 16;
}

#[repr(C)]
pub struct Region {
    pub header: Header,
    pub devices: [DeviceSlot; 64],
    /// Each hook's name, as a place in `text`.
    pub hooks: [AtomicU32; MAX_HOOKS],
    pub threads: [ThreadSlot; 2048],
    pub contexts: [Holding; 1024],
    pub references: [Holding; 2048],
    /// Call stacks, as a tree of frames. Node 0 is no frame.
    pub nodes: [Node; 1 << 17],
    /// Strings that end in NUL. The one at 0 is empty.
    pub text: [AtomicU8; 1 << 20],
    /// Contexts, stacks, references and failures, which a flood of other events cannot push out.
    pub lifecycle: Ring<{ 1 << 14 }>,
    pub detail: Ring<{ 1 << 15 }>,
}

#[repr(C, align(64))]
pub struct Header {
    pub magic: AtomicU64,
    pub version: AtomicU64,
    pub state: AtomicU64,
    /// In the process's own PID namespace.
    pub pid: AtomicU64,
    pub parent: AtomicU64,
    /// 1 if what came before is unknown.
    pub attached: AtomicU64,
    /// For an attached agent: the monotonic time in nanoseconds until which somebody is reading.
    pub lease: AtomicU64,
    /// The address of the agent's entry for a new attach.
    pub entry: AtomicU64,
    pub exports: AtomicU64,
    pub slots: AtomicU64,
    /// Places in `text`: the program's file, and its arguments, separated by 0x1f.
    pub executable: AtomicU64,
    pub arguments: AtomicU64,
    /// 1 if Python frames can be read.
    pub python: AtomicU64,
    /// 1 if greenlets are loaded, whose Python stacks do not start at the main module.
    pub greenlets: AtomicU64,
    /// One more than the status given to `exit`.
    pub exit_status: AtomicU64,
    /// The latest of `kind::EXIT_BEGAN` and `kind::SHUT_DOWN`.
    pub phase: AtomicU64,
    /// Odd while records or tables are being written.
    pub edition: AtomicU64,
    /// The number of records so far, in both rings.
    pub sequence: AtomicU64,
    pub devices: AtomicU64,
    pub threads: AtomicU64,
    pub contexts: AtomicU64,
    pub references: AtomicU64,
    /// The counts of threads that have ended.
    pub calls: AtomicU64,
    pub pairs: AtomicU64,
}

#[repr(C)]
pub struct DeviceSlot {
    pub name: AtomicU64,
    pub uuid: [AtomicU64; 2],
    pub bytes: AtomicU64,
    pub primary: AtomicU64,
    pub active: AtomicU64,
    pub flags: AtomicU64,
    pub refcount: AtomicU64,
}

#[repr(C, align(64))]
pub struct ThreadSlot {
    /// 0 if the slot is free.
    pub tid: AtomicU32,
    /// One more than the hook that the thread is inside.
    pub inside: AtomicU32,
    pub calls: AtomicU64,
    /// Push and pop pairs that were not recorded.
    pub pairs: AtomicU64,
    pub depth: AtomicU32,
    /// How many of the entries have been recorded. Those above are open pushes.
    pub told: AtomicU32,
    pub name: [AtomicU64; 2],
    /// 1 if there may be entries beneath these.
    pub partial: AtomicU64,
    pub stack: [StackEntry; MIRRORED_DEPTH],
    pub launches: [Launch; 8],
    /// Once a context has died: the arguments of the call that the thread is inside, in case it crashes.
    pub args: [AtomicU64; ARGS],
}

#[repr(C)]
pub struct StackEntry {
    pub context: AtomicU64,
    pub site: AtomicU64,
    pub hook: AtomicU64,
}

#[repr(C)]
pub struct Launch {
    pub site: AtomicU64,
    pub stream: AtomicU64,
    pub tid: AtomicU64,
    /// One more than the hook, and above it the number of context syncs before it. 0 if synced.
    pub hook_and_syncs: AtomicU64,
}

/// A live created context, with its handle as the value, or a site's net count of references.
#[repr(C)]
pub struct Holding {
    /// 0 if the slot is free.
    pub value: AtomicU64,
    pub site: AtomicU64,
    pub device: AtomicU32,
    pub hook: AtomicU32,
    pub tid: AtomicU32,
}

#[repr(C)]
pub struct Node {
    pub caller: AtomicU32,
    /// A place in `text`: the shared object, or the Python file.
    pub file: AtomicU32,
    pub function: AtomicU32,
    /// The return address within the object, or the line.
    pub position: AtomicU32,
}

#[repr(C, align(64))]
pub struct Ring<const N: usize> {
    /// How many records have been completed. The next one may be half-written.
    pub head: AtomicU64,
    pub records: [[AtomicU64; 5 + ARGS]; N],
}

/// A call stack: the innermost native node, and the innermost Python node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub native: u32,
    pub python: u32,
}

impl Site {
    pub fn pack(self) -> u64 {
        u64::from(self.native) | u64::from(self.python) << 32
    }

    pub fn unpack(word: u64) -> Site {
        Site { native: word as u32, python: (word >> 32) as u32 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    pub sequence: u64,
    /// Monotonic nanoseconds.
    pub time: u64,
    pub tid: u32,
    pub kind: u16,
    pub hook: u16,
    pub result: u32,
    pub site: Site,
    pub args: [u64; ARGS],
}

impl Record {
    pub fn store(&self, words: &[AtomicU64; 5 + ARGS]) {
        let who = u64::from(self.tid) | u64::from(self.kind) << 32 | u64::from(self.hook) << 48;
        let head = [self.sequence, self.time, who, self.result.into(), self.site.pack()];
        for (word, value) in words.iter().zip(head.into_iter().chain(self.args)) {
            word.store(value, Relaxed);
        }
    }

    pub fn load(words: &[AtomicU64; 5 + ARGS]) -> Record {
        let [sequence, time, who, result, site, args @ ..] = words.each_ref().map(|word| word.load(Relaxed));
        let (tid, kind, hook) = (who as u32, (who >> 32) as u16, (who >> 48) as u16);
        Record { sequence, time, tid, kind, hook, result: result as u32, site: Site::unpack(site), args }
    }
}

/// What an attach tells the agent about this driver build, packed into one word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hints {
    pub refcount_offset: Option<u32>,
    pub handle_lookup: bool,
}

impl Hints {
    pub fn pack(self) -> u64 {
        self.refcount_offset.map_or(0, |offset| u64::from(offset) + 1) << 1 | u64::from(self.handle_lookup)
    }

    pub fn unpack(word: u64) -> Hints {
        Hints { refcount_offset: (word >> 1).checked_sub(1).map(|offset| offset as u32), handle_lookup: word & 1 == 1 }
    }
}
