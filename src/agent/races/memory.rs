//! Which addresses are device memory, pinned host memory or a pool's block. Every word of every launch is looked up.

use std::collections::BTreeMap;

/// The driver's addresses lie between these, which rules out most numbers at once.
const LOWEST: u64 = 1 << 32;
const HIGHEST: u64 = 1 << 47;

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Device,
    Pinned,
    /// Pinned memory that a kernel or a graph has named, and so may change without the host.
    PinnedAndShared,
    LiveBlock,
    FreeBlock,
}

#[derive(Clone, Copy)]
pub struct Range {
    pub start: u64,
    pub end: u64,
    pub sort: Sort,
}

/// Ranges that do not overlap.
#[derive(Default)]
pub struct Ranges(BTreeMap<u64, Range>);

impl Ranges {
    pub fn at(&self, address: u64) -> Option<Range> {
        self.0.range(..=address).next_back().map(|(_, range)| *range).filter(|range| address < range.end)
    }

    /// Takes out every range that has one of these addresses.
    pub fn remove(&mut self, address: u64, bytes: u64) {
        let start = self.at(address).map_or(address, |range| range.start);
        self.0.extract_if(start..address.saturating_add(bytes), |_, _| true).for_each(drop);
    }

    pub fn insert(&mut self, start: u64, bytes: u64, sort: Sort) {
        self.remove(start, bytes);
        self.0.insert(start, Range { start, end: start.saturating_add(bytes), sort });
    }

    pub fn set_sort(&mut self, start: u64, sort: Sort) {
        if let Some(range) = self.0.get_mut(&start) {
            range.sort = sort;
        }
    }
}

#[derive(Default)]
pub struct Memory {
    /// What the driver has allocated, mapped or pinned.
    pub allocations: Ranges,
    pub blocks: Ranges,
}

impl Memory {
    /// What a kernel's argument points to, if it can be a pointer at all.
    pub fn pointed_to(&self, word: u64) -> Option<Range> {
        if (LOWEST..HIGHEST).contains(&word) { self.allocations.at(word) } else { None }
    }

    pub fn sort_at(&self, address: u64) -> Option<Sort> {
        Some(self.allocations.at(address)?.sort)
    }

    pub fn is_free_block(&self, address: u64) -> bool {
        self.blocks.at(address).is_some_and(|block| block.sort == Sort::FreeBlock)
    }

    /// How far memory may be read from a device address without leaving its tensor.
    pub fn end_of(&self, address: u64) -> u64 {
        let Some(allocation) = self.allocations.at(address) else { return address };
        match self.blocks.at(address) {
            // A live block can span several mappings. Those of a free one may have gone.
            Some(block) if block.sort == Sort::LiveBlock => block.end,
            Some(block) => block.end.min(allocation.end),
            None => allocation.end,
        }
    }
}
