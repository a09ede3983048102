//! Knows a call again that is made very often, such as a launch, with less work than finding its site takes.

use super::repeats::Repeat;
use super::sites::Sites;
use crate::elf;
use crate::hash::mix;
use crate::platform::hook_code::Call;
use crate::platform::rarely;
use crate::unwind::{MAX_STRETCHES, Stretch};
use crate::wire::Site;

/// What tells a frequent call from others, but for where it comes from.
#[derive(Clone, Copy)]
pub struct Frequent {
    pub key: u64,
    /// When this changes, what was known of the call is worked out afresh.
    pub age: u64,
}

impl Frequent {
    #[inline(always)]
    fn name(self, call: Call, python: Option<u64>) -> u64 {
        mix(self.key ^ python.unwrap_or(0), call.depth() as u64)
    }

    /// A new library may have an unloaded one's addresses, and without Python nothing else would tell.
    #[inline(always)]
    fn stamp(self, call: Call, python: Option<u64>) -> u64 {
        self.name(call, python).wrapping_add(self.age).wrapping_add(if python.is_none() { elf::loads() } else { 0 })
    }
}

impl Sites {
    #[inline(always)]
    pub fn of_frequent(&mut self, call: Call, frequent: Frequent) -> Site {
        match self.recall(call, frequent) {
            Some(repeat) => repeat.site,
            None => self.learn_frequent(call, frequent),
        }
    }

    #[cold]
    fn learn_frequent(&mut self, call: Call, frequent: Frequent) -> Site {
        let site = self.of_slowly(call);
        self.remember(call, frequent, Repeat { site, outcome: 0 });
        site
    }

    /// What was remembered of this call. Under Python it checks where each Python frame stands and only the nearest
    /// native frames, and the key, with its kernel, stands for those between. Freed code could mislead that, hence
    /// the age. Otherwise it checks every frame.
    #[inline(never)]
    #[unsafe(link_section = ".text.ctxtop_hooks")]
    pub fn recall(&mut self, call: Call, frequent: Frequent) -> Option<Repeat> {
        for at in self.repeats.expected {
            let python = if self.repeats.has_python(at)? { self.python_thread.quick_fingerprint() } else { None };
            if let Some(repeat) = self.repeats.take(at, frequent.stamp(call, python), call) {
                return Some(repeat);
            }
            rarely();
        }
        self.search(call, frequent)
    }

    #[cold]
    fn search(&mut self, call: Call, frequent: Frequent) -> Option<Repeat> {
        let python = self.python_thread.quick_fingerprint();
        self.repeats.find(frequent.name(call, python), frequent.stamp(call, python), call)
    }

    /// `repeat` has the site that `of` gave for this call.
    pub fn remember(&mut self, call: Call, frequent: Frequent, repeat: Repeat) {
        let mut path = [Stretch::default(); MAX_STRETCHES];
        let Some(length) = self.native.write_down(call, &mut path) else { return };
        let python = self.python_thread.quick_fingerprint();
        // While Python shuts down, only `of` can read its frames.
        if python.is_some() || repeat.site.python == 0 {
            let name = frequent.name(call, python);
            let stamp = frequent.stamp(call, python);
            let path = &path[..if python.is_some() { 1 } else { length }];
            self.repeats.remember(name, stamp, python.is_some(), path, repeat);
        }
    }

    /// Of the call that was recalled last.
    #[inline(always)]
    pub fn set_outcome(&mut self, outcome: u64) {
        self.repeats.set_outcome(outcome);
    }
}
