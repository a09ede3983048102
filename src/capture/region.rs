//! An agent's shared region, from the reader's side. The watched process can write anything to it
//! at any time, so every index and length is checked.
#![allow(unsafe_code)]

use crate::blame::Stack;
use crate::event::wire::{self, Node, Region, Site};
use anyhow::{Result, bail, ensure};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const LONGEST_TEXT: usize = 4096;
const DEEPEST_STACK: usize = 256;

pub struct View {
    map: MmapRaw,
    /// Tells one region of a process from the next.
    pub inode: u64,
}

/// Reading past the end of a file that was shrunk would kill us with SIGBUS.
#[cfg(target_os = "linux")]
fn cannot_shrink(file: &File) -> bool {
    use nix::fcntl::{FcntlArg, SealFlag, fcntl};
    fcntl(file, FcntlArg::F_GET_SEALS).is_ok_and(|seals| seals & SealFlag::F_SEAL_SHRINK.bits() != 0)
}

#[cfg(not(target_os = "linux"))]
fn cannot_shrink(_: &File) -> bool {
    false
}

impl View {
    /// None if the agent has not finished setting the region up.
    pub fn open(file: &File) -> Result<Option<View>> {
        let mut head = [0; 16];
        if !cannot_shrink(file) || file.read_exact_at(&mut head, 0).is_err() || head[..8] != wire::MAGIC.to_le_bytes() {
            return Ok(None);
        }
        if head[8..] != wire::VERSION.to_le_bytes() {
            bail!(
                "its agent is from another version of ctxtop. Use the ctxtop that it was started with, or restart it"
            );
        }
        let metadata = file.metadata()?;
        ensure!(metadata.len() == size_of::<Region>() as u64, "its agent's memory has the wrong size. Restart it");
        Ok(Some(View { map: MmapOptions::new().len(size_of::<Region>()).map_raw(file)?, inode: metadata.ino() }))
    }

    pub fn region(&self) -> &Region {
        // SAFETY: the mapping is page-aligned, has the size of a `Region` and cannot shrink. A region
        // is all atomic integers, so any content is valid and may change under us.
        unsafe { &*self.map.as_ptr().cast::<Region>() }
    }

    pub fn state(&self) -> u64 {
        self.region().header.state.load(Acquire)
    }

    pub fn bytes(&self, place: u64) -> Vec<u8> {
        let from = self.region().text.get(place as usize..).unwrap_or_default();
        from.iter().take(LONGEST_TEXT).map(|byte| byte.load(Relaxed)).take_while(|byte| *byte != 0).collect()
    }

    pub fn text(&self, place: u64) -> String {
        String::from_utf8_lossy(&self.bytes(place)).into_owned()
    }

    pub fn hook_name(&self, hook: u16) -> String {
        self.text(self.region().hooks.get(usize::from(hook)).map_or(0, |place| place.load(Acquire).into()))
    }

    fn chain(&self, innermost: u32) -> impl Iterator<Item = &Node> {
        let node = |number: u32| self.region().nodes.get(number as usize).filter(|_| number != 0);
        std::iter::successors(node(innermost), move |callee| node(callee.caller.load(Acquire))).take(DEEPEST_STACK)
    }

    pub fn stack(&self, site: Site) -> Stack {
        let place = |cell: &std::sync::atomic::AtomicU32| u64::from(cell.load(Relaxed));
        Stack {
            native: self
                .chain(site.native)
                .map(|node| (self.bytes(place(&node.file)), node.position.load(Relaxed)))
                .collect(),
            python: self
                .chain(site.python)
                .map(|node| {
                    (self.text(place(&node.file)), self.text(place(&node.function)), node.position.load(Relaxed))
                })
                .collect(),
        }
    }

    /// Whether the agent has run out of room for stacks, so that a missing one means nothing.
    pub fn is_out_of_nodes(&self) -> bool {
        self.region().nodes.last().is_some_and(|last| last.position.load(Relaxed) != 0)
    }
}
