//! What `--races` records: the addresses that work names, and each step that orders work. Events use these types too.

use super::words::{Field, structure, variants};

/// How a piece of work came to be known to touch an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
pub enum Naming {
    /// It is an end of a copy, a fill or a stream-ordered allocation.
    #[default]
    Copied,
    /// It is one whole argument of a kernel.
    Whole,
    /// It is a word inside a larger argument.
    Embedded,
    /// The same, where that word has also held what cannot be a pointer in use. It may be left over in padding.
    Doubtful,
    /// It is a kernel's argument, but the kernel was seen to write elsewhere: in the extent.
    Displaced,
}

impl Naming {
    pub const ALL: [Naming; 5] = [Self::Copied, Self::Whole, Self::Embedded, Self::Doubtful, Self::Displaced];
}

impl Field for Naming {
    fn put(&self, out: &mut impl FnMut(u64)) {
        out(*self as u64);
    }

    fn take(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        Naming::ALL.get(words.next()? as usize).copied()
    }
}

structure! {
    /// Bytes that are known to be touched: all of a range, or one element in every `stride` bytes of it.
    #[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
    pub struct Extent {
        pub start: u64,
        pub bytes: u64,
        pub stride: u8,
    }
}

structure! {
    #[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
    pub struct Access {
        pub address: u64,
        pub writes: bool,
        pub naming: Naming,
        /// A copy's range, or the bytes that a kernel was seen to change.
        pub extent: Option<Extent>,
    }
}

impl Access {
    /// An access to every byte of a range.
    pub fn range(address: u64, bytes: u64, writes: bool) -> Access {
        Access { address, writes, naming: Naming::Copied, extent: Some(Extent { start: address, bytes, stride: 1 }) }
    }
}

structure! {
    /// A stream as a call names it. A default stream goes by its context, and a thread's own also by that thread.
    #[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
    pub struct OnStream {
        /// It is 0 for the legacy default stream.
        pub handle: u64,
        /// The calling thread's current one.
        pub context: u64,
    }
}

variants! {
    /// Something that orders work.
    #[derive(Copy)]
    #[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
    pub enum Step {
        /// The event now stands for all that is on the stream.
        1 => Record { stream: OnStream, event: u64 },
        /// The event now stands for all work so far.
        2 => RecordAll { event: u64 },
        3 => Wait { stream: OnStream, event: u64 },
        /// The stream waits for something that cannot be followed, such as a value in memory.
        4 => WaitUnseen { stream: OnStream },
        /// The host has seen the stream's work finish.
        5 => SyncStream { stream: OnStream },
        6 => SyncEvent { event: u64 },
        7 => SyncContext { context: u64 },
        /// The driver has given these addresses to new memory, which comes after whatever used them before.
        8 => Renew { address: u64, bytes: u64 },
    }
}
