//! Another process's memory, read without stopping it.

use crate::capture::procfs;
use crate::event::Pid;
use crate::event::python::Memory;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

const PAGE: usize = 4096;
const MOST_PAGES: usize = 4096;

/// Each page is read once, so one of these serves one look.
pub struct Remote {
    file: File,
    pages: RefCell<FxHashMap<usize, Vec<u8>>>,
}

impl Remote {
    pub fn open(pid: Pid) -> Option<Remote> {
        Some(Remote { file: File::open(procfs::path(pid, "mem")).ok()?, pages: RefCell::default() })
    }

    /// Reads as many of these bytes as it can, and bypasses the cache.
    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.file.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        self.bytes(address, count * size_of::<u64>()).as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
    }
}

impl Memory for &Remote {
    fn fill(self, mut address: usize, mut bytes: &mut [u8]) {
        let mut pages = self.pages.borrow_mut();
        while !bytes.is_empty() && pages.len() < MOST_PAGES {
            let start = address / PAGE * PAGE;
            let offset = address % PAGE;
            let page = pages.entry(start).or_insert_with(|| self.bytes(start as u64, PAGE));
            let (part, rest) = bytes.split_at_mut(bytes.len().min(PAGE - offset));
            bytes = rest;
            if let Some(read) = page.get(offset..offset + part.len()) {
                part.copy_from_slice(read);
            }
            address = address.wrapping_add(part.len());
        }
    }
}
