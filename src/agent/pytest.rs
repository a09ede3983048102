//! Which test pytest is running. It says so in a variable, which another thread may be changing, so the kernel
//! reads the environment for us.

use crate::hash::mix;
use crate::platform::{memory, process};
use crate::wire::News;
use crate::writer::Writer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub const VARIABLE: &str = "PYTEST_CURRENT_TEST";
const WORD: u64 = size_of::<u64>() as u64;
/// A test's id is cut off after this many bytes.
const LONGEST_VALUE: usize = 528;
const MOST_VARIABLES: u64 = 4096;

/// Where the variable was last found. The C library never changes or frees an entry, so the same one is the same test.
#[derive(Default)]
pub struct CurrentTest {
    list: AtomicU64,
    place: AtomicU64,
    /// 0 if it was not set.
    entry: AtomicU64,
    /// While it is not set, the hash of the whole list. Deleting another variable moves the place where it would go.
    others: AtomicU64,
}

fn hash_of_list(list: u64) -> u64 {
    const AT_ONCE: usize = 64;
    let mut hash = 0;
    for start in (0..MOST_VARIABLES).step_by(AT_ONCE) {
        let mut entries = [[0; WORD as usize]; AT_ONCE];
        memory::peek_some(list + start * WORD, entries.as_flattened_mut());
        for entry in entries.map(u64::from_ne_bytes) {
            if entry == 0 {
                return hash;
            }
            hash = mix(hash, entry);
        }
    }
    hash
}

fn word(address: u64) -> u64 {
    memory::peek(address).map_or(0, u64::from_ne_bytes)
}

fn is_ours(entry: u64) -> bool {
    memory::peek::<{ VARIABLE.len() + 1 }>(entry)
        .is_some_and(|start| start.strip_suffix(b"=") == Some(VARIABLE.as_bytes()))
}

/// The value's bytes, as far as they fit.
fn value(entry: u64) -> [u8; LONGEST_VALUE] {
    let mut bytes = [0; LONGEST_VALUE];
    if entry != 0 {
        memory::peek_some(entry + VARIABLE.len() as u64 + 1, &mut bytes);
    }
    bytes
}

impl CurrentTest {
    pub fn has_changed(&self) -> bool {
        let list = process::environment();
        match self.entry.load(Relaxed) {
            _ if self.list.load(Relaxed) != list => true,
            0 => self.others.load(Relaxed) != hash_of_list(list),
            entry => word(self.place.load(Relaxed)) != entry,
        }
    }

    /// Records the test if it is another than last time.
    #[cold]
    pub fn note(&self, writer: &mut Writer<'_>, tid: u32) {
        if !self.has_changed() {
            return;
        }
        let list = process::environment();
        self.list.store(list, Relaxed);
        self.others.store(hash_of_list(list), Relaxed);
        let mut entries = (0..MOST_VARIABLES).map(|at| list + at * WORD).map(|place| (place, word(place)));
        let (place, entry) = entries.find(|(_, entry)| *entry == 0 || is_ours(*entry)).unwrap_or_default();
        self.place.store(place, Relaxed);
        if self.entry.swap(entry, Relaxed) == entry {
            return;
        }
        let bytes = value(entry);
        let value = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        writer.note(tid, News::Test { value: value.into() });
    }
}
