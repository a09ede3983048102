//! A thread's frequent calls, each with those that have followed it.
//!
//! A loop makes its calls in the same order each time round, but so far apart that what we know of each has left the
//! processor's caches. So each call fetches what the next will need, and that one needs no search.

use crate::hash::Map;
use crate::heap;
use crate::platform::hook_code::Call;
use crate::platform::threads::Uninterrupted;
use crate::platform::{CACHE_LINE, prefetch};
use crate::unwind::{self, Stretch};
use crate::wire::Site;
use std::ops::Range;

/// Past this many calls, or stretches of their paths, it starts over.
const MOST_CALLS: usize = 8192;
const MOST_STRETCHES: usize = 1 << 15;
/// Calls of one name that only their paths tell apart.
const NAMESAKES: u64 = 16;
/// Enough for most paths.
const FETCHED_LINES: usize = 5;

/// What is known of a call from an earlier time.
#[derive(Clone, Copy, Default)]
pub struct Repeat {
    pub site: Site,
    /// A launch's packed places, or the handle that a look-up gave.
    pub outcome: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Entry {
    /// Sums up all that must be the same again, but for the path.
    stamp: u64,
    repeat: Repeat,
    followers: [u16; 2],
    start: u16,
    length: u8,
    has_python: bool,
}

impl Entry {
    #[inline(always)]
    fn path(&self) -> Range<usize> {
        usize::from(self.start)..usize::from(self.start) + usize::from(self.length)
    }
}

#[derive(Default)]
#[repr(C)]
pub struct Repeats {
    latest: u16,
    /// The followers of the latest, as places in `entries`.
    pub expected: [u16; 2],
    /// Both in the order in which the calls were first made.
    entries: Vec<Entry>,
    paths: Vec<Stretch>,
    by_name: Map<u64, u16>,
}

impl Repeats {
    #[inline(always)]
    pub fn has_python(&self, at: u16) -> Option<bool> {
        Some(self.entries.get(usize::from(at))?.has_python)
    }

    /// Makes an entry the latest, if it is this call's.
    #[inline(always)]
    pub fn take(&mut self, at: u16, stamp: u64, call: Call) -> Option<Repeat> {
        let entry = self.entries.get(usize::from(at))?;
        if entry.stamp != stamp || !unwind::are_on_stack(self.paths.get(entry.path())?, call) {
            return None;
        }
        self.latest = at;
        self.expected = entry.followers;
        for follower in entry.followers {
            prefetch(self.entries.as_ptr().wrapping_add(follower.into()));
        }
        for line in 0..FETCHED_LINES {
            prefetch(self.paths.as_ptr().wrapping_add(entry.path().end).wrapping_byte_add(line * CACHE_LINE));
        }
        Some(entry.repeat)
    }

    /// For a call that was not expected.
    pub fn find(&mut self, name: u64, stamp: u64, call: Call) -> Option<Repeat> {
        let before = self.latest;
        for namesake in 0..NAMESAKES {
            let at = *self.by_name.get(&(name ^ namesake))?;
            if let Some(repeat) = self.take(at, stamp, call) {
                self.link(before, at);
                return Some(repeat);
            }
        }
        None
    }

    /// Notes that one call has followed another, and is now the latest.
    fn link(&mut self, before: u16, at: u16) {
        if let Some(Entry { followers, .. }) = self.entries.get_mut(usize::from(before))
            && !followers.contains(&at)
        {
            *followers = [at, followers[0]];
        }
        self.latest = at;
        self.expected = self.entries[usize::from(at)].followers;
    }

    /// Of the latest call.
    #[inline(always)]
    pub fn set_outcome(&mut self, outcome: u64) {
        if let Some(latest) = self.entries.get_mut(usize::from(self.latest)) {
            latest.repeat.outcome = outcome;
        }
    }

    /// A call keeps its entry for as long as its name and its path stay the same.
    pub fn remember(&mut self, name: u64, stamp: u64, has_python: bool, path: &[Stretch], repeat: Repeat) {
        let Some(at) = self.entry_for(name, path) else { return };
        let entry = &mut self.entries[usize::from(at)];
        *entry = Entry { stamp, repeat, has_python, ..*entry };
        if at != self.latest {
            self.link(self.latest, at);
        }
    }

    fn entry_for(&mut self, name: u64, path: &[Stretch]) -> Option<u16> {
        for namesake in 0..NAMESAKES {
            let Some(&at) = self.by_name.get(&(name ^ namesake)) else { return self.add(name ^ namesake, path) };
            if self.paths[self.entries[usize::from(at)].path()] == *path {
                return Some(at);
            }
        }
        None
    }

    fn add(&mut self, name: u64, path: &[Stretch]) -> Option<u16> {
        if heap::is_low() {
            return None;
        }
        let _guard = Uninterrupted::begin();
        if self.entries.len() >= MOST_CALLS || self.paths.len() + path.len() > MOST_STRETCHES {
            *self = Repeats::default();
            return None;
        }
        self.entries.try_reserve(1).and(self.paths.try_reserve(path.len())).and(self.by_name.try_reserve(1)).ok()?;
        let at = self.entries.len() as u16;
        let start = self.paths.len() as u16;
        self.entries.push(Entry { followers: [at; 2], start, length: path.len() as u8, ..Entry::default() });
        self.paths.extend_from_slice(path);
        self.by_name.insert(name, at);
        Some(at)
    }
}
