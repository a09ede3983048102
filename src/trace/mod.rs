//! The trace file: a header, then checked and compressed blocks. See `docs/formats.md`.
//!
//! What is inside a block differs between versions, and each version has a module of its own.

mod reader;
#[cfg(test)]
mod tests;
mod v1;
mod v2;
mod writer;

pub use reader::read;
pub use writer::Writer;
#[cfg(all(has_agent, any(test, fuzzing)))]
pub use writer::{write_block, write_header};

use crate::event::{Caller, Frame, Name, Origin};
use std::sync::Arc;

const MAGIC: &[u8; 12] = b"\x89ctxtop\0trc\n";
/// The version that is written. New records and new fields do not raise it.
const VERSION: u32 = 2;
/// No block is larger than this, packed or unpacked.
const LARGEST_BLOCK: usize = 16 << 20;
/// More memory than a writer's tables ever take before it starts over. A small file can unpack to far more.
const TABLE_BYTES: usize = 1 << 30;
const DEEPEST_STACK: usize = 4096;

/// A block has the right checksum, but is not what its version says.
#[derive(Debug)]
struct Malformed;

impl From<postcard::Error> for Malformed {
    fn from(_: postcard::Error) -> Malformed {
        Malformed
    }
}

/// The frames and origins so far, to which later ones and events refer by number.
#[derive(Default)]
struct Tables {
    frames: Vec<Arc<Frame>>,
    origins: Vec<Arc<Origin>>,
    bytes: usize,
}

impl Tables {
    fn grow(&mut self, bytes: usize) -> Result<(), Malformed> {
        self.bytes += bytes;
        if self.bytes > TABLE_BYTES { Err(Malformed) } else { Ok(()) }
    }

    fn add_frame(&mut self, frame: Frame) -> Result<(), Malformed> {
        self.frames.push(Arc::new(frame));
        self.grow(size_of::<Frame>())
    }

    fn add_origin(
        &mut self,
        call: Name,
        caller: Caller,
        numbers: &[u32],
        driver_says: Option<Name>,
    ) -> Result<(), Malformed> {
        let mut frames = Vec::new();
        for number in numbers.iter().take(DEEPEST_STACK) {
            frames.push(self.frames.get(*number as usize).ok_or(Malformed)?.clone());
        }
        self.origins.push(Arc::new(Origin { call, caller, frames, driver_says }));
        self.grow(size_of::<Origin>() + size_of::<usize>() * numbers.len())
    }

    /// An event stores one more than its origin's number, or 0 for none.
    fn origin(&self, stored: u32) -> Result<Option<Arc<Origin>>, Malformed> {
        let Some(number) = stored.checked_sub(1) else { return Ok(None) };
        Ok(Some(self.origins.get(number as usize).ok_or(Malformed)?.clone()))
    }
}
