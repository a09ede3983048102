//! The driver's own count of references to each primary.

use crate::platform::memory;
use crate::wire::{Hints, MAX_DEVICES};

/// The refcount is looked for in this many words of the primary context's memory.
const SEARCHED_WORDS: usize = 128;

pub struct Refcounts {
    /// Retains minus releases, by device.
    counts: [u32; MAX_DEVICES],
    /// The words that have followed those counts so far, as bits.
    candidates: u128,
    /// The counts that they were seen to follow, as bits.
    matched: u64,
    offset: Option<u32>,
}

impl Refcounts {
    pub fn new(hints: Hints) -> Refcounts {
        Refcounts { counts: [0; _], candidates: u128::MAX, matched: 0, offset: hints.refcount_offset }
    }

    /// Returns false for a release of a reference that was not seen to be taken.
    pub fn count(&mut self, device: u32, change: i32) -> bool {
        let Some(count) = self.counts.get_mut(device as usize) else { return false };
        let Some(changed) = count.checked_add_signed(change) else { return false };
        *count = changed;
        true
    }

    /// Without a hint, the word is found by watching the program's own retains and releases, since
    /// one of ours could race with a reset. That needs every one of them, so not after an attach.
    pub fn read(&mut self, device: u32, primary: u64, attached: bool) -> Option<u32> {
        match self.offset {
            _ if primary == 0 => None,
            Some(offset) => memory::peek(primary.checked_add(offset.into())?).map(u32::from_ne_bytes),
            None if attached => None,
            None => self.search(primary, *self.counts.get(device as usize)?),
        }
    }

    fn search(&mut self, primary: u64, count: u32) -> Option<u32> {
        let bytes = memory::peek::<{ 4 * SEARCHED_WORDS }>(primary)?;
        let words = bytes.as_chunks().0;
        let words_equal_to = |value: u32| {
            let mut bits = 0u128;
            for (at, word) in words.iter().enumerate() {
                bits |= u128::from(u32::from_ne_bytes(*word) == value) << at;
            }
            bits
        };
        let following = words_equal_to(count) & self.candidates;
        if following != 0 && count > 0 {
            self.candidates = following;
            self.matched |= 1 << count.min(63);
        }
        let value = u32::from_ne_bytes(words[self.candidates.trailing_zeros() as usize]);
        let all_agree = words_equal_to(value) & self.candidates == self.candidates;
        (self.matched.count_ones() >= 2 && all_agree).then_some(value)
    }
}
