//! The rings that carry records. The agent overwrites them, and each reader notices by itself what it has missed.
//!
//! A ring is made of cells of one size. Any call fits in one cell, and a longer record goes on in the next ones.

use super::record::{News, Record};
use super::words::Field;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

const CELL_WORDS: usize = 17;

#[repr(C)]
pub struct Cell {
    sequence: AtomicU64,
    time: AtomicU64,
    tid: AtomicU32,
    /// 0 in a record's first cell, 1 in its second, and so on.
    part: AtomicU32,
    words: [AtomicU64; CELL_WORDS],
}

/// What a reader has copied out of a cell.
struct Copied {
    sequence: u64,
    time: u64,
    tid: u32,
    part: u32,
    words: [u64; CELL_WORDS],
}

impl Cell {
    fn start(&self, record: &Record<'_>, part: usize) {
        self.sequence.store(record.sequence, Relaxed);
        self.time.store(record.time, Relaxed);
        self.tid.store(record.tid, Relaxed);
        self.part.store(part as u32, Relaxed);
    }

    fn copy(&self) -> Copied {
        Copied {
            sequence: self.sequence.load(Relaxed),
            time: self.time.load(Relaxed),
            tid: self.tid.load(Relaxed),
            part: self.part.load(Relaxed),
            words: self.words.each_ref().map(|word| word.load(Relaxed)),
        }
    }

    /// Keeps a short record in a cell of a table.
    pub fn store(&self, record: &Record<'_>) {
        self.start(record, 0);
        let mut places = self.words.iter();
        record.news.put(&mut |word| {
            if let Some(place) = places.next() {
                place.store(word, Relaxed);
            }
        });
    }

    /// Makes `load` find nothing, since no variant of `News` has the number 0.
    pub fn clear(&self) {
        self.words[0].store(0, Relaxed);
    }

    pub fn load(&self) -> Option<Record<'static>> {
        assemble(&[self.copy()])
    }
}

/// The record in these cells, unless its beginning has been overwritten or it is damaged.
fn assemble(cells: &[Copied]) -> Option<Record<'static>> {
    let first = cells.first().filter(|first| first.part == 0)?;
    let news = News::take(&mut cells.iter().flat_map(|cell| cell.words))?;
    Some(Record { sequence: first.sequence, time: first.time, tid: first.tid, news })
}

#[repr(C, align(64))]
pub struct Ring<const N: usize> {
    /// How many cells have been completed. The next one may be half-written.
    head: AtomicU64,
    cells: [Cell; N],
}

/// What one read of a ring gives.
#[derive(Default)]
pub struct Batch {
    pub records: Vec<Record<'static>>,
    /// How many cells were overwritten before they were read. Nearly every record is one cell.
    pub lost: u64,
}

impl<const N: usize> Ring<N> {
    fn cell(&self, index: u64) -> &Cell {
        &self.cells[index as usize % N]
    }

    /// Only one thread may append at a time.
    pub fn append(&self, record: &Record<'_>) {
        let mut head = self.head.load(Relaxed);
        let mut written = 0;
        record.news.put(&mut |word| {
            if written % CELL_WORDS == 0 {
                // Each full cell is published before the next is touched, so that a reader can tell which are torn.
                if written > 0 {
                    head = head.wrapping_add(1);
                    self.head.store(head, Release);
                }
                fence(Release);
                self.cell(head).start(record, written / CELL_WORDS);
            }
            self.cell(head).words[written % CELL_WORDS].store(word, Relaxed);
            written += 1;
        });
        self.head.store(head.wrapping_add(1), Release);
    }

    /// Whether half of the cells are unread by a reader that has read this many.
    pub fn is_half_full(&self, read: u64) -> bool {
        self.head.load(Relaxed).saturating_sub(read) > N as u64 / 2
    }

    /// The index of the oldest cell that is still whole.
    pub fn oldest(&self) -> u64 {
        self.head.load(Acquire).saturating_sub(N as u64 - 1)
    }

    /// Reads from the cell `next` on, and moves that along. It leaves the records numbered `until` or later, which
    /// may not be complete.
    pub fn read(&self, next: &mut u64, until: u64) -> Batch {
        let first = self.oldest().max(*next);
        let mut cells = Vec::new();
        for index in (first..self.head.load(Acquire)).take(N) {
            cells.push(self.cell(index).copy());
        }
        fence(Acquire);
        // The agent may have come round while they were being copied.
        let torn = (self.oldest().saturating_sub(first) as usize).min(cells.len());
        cells.drain(..torn);
        if let Some(later) = cells.iter().position(|cell| cell.sequence >= until) {
            cells.truncate(later);
        }
        let lost = first + torn as u64 - *next;
        *next += lost + cells.len() as u64;
        let records = cells.chunk_by(|_, following| following.part != 0).filter_map(assemble).collect();
        Batch { records, lost }
    }
}
