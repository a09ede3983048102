//! Where a thread's call comes from. A path that it has taken before costs no unwinding.

use super::repeats::{Repeat, Repeats};
use crate::hash::{self, Map, mix};
use crate::platform::hook_code::Call;
use crate::platform::rarely;
use crate::platform::threads::{Return, Uninterrupted};
use crate::session::{Session, lock};
use crate::unwind::{self, MAX_STRETCHES, Paths, Stretch};
use crate::wire::Site;
use crate::{elf, python};

/// Past this many Python stacks the cache starts over.
const REMEMBERED: usize = 8192;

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

/// What a frequent call reads comes first.
#[repr(C)]
pub struct Sites {
    python_thread: python::Thread,
    repeats: Repeats,
    session: &'static Session,
    native: Paths,
    /// The loader's count for which the paths hold. A new library may have an unloaded one's addresses.
    loads: u64,
    python: Map<u64, u32>,
}

impl Sites {
    pub(super) fn new(session: &'static Session) -> Sites {
        Sites {
            session,
            native: Paths::default(),
            loads: 0,
            python: Map::default(),
            repeats: Repeats::default(),
            python_thread: python::Thread::default(),
        }
    }

    #[inline(always)]
    pub fn of(&mut self, call: Call) -> Site {
        let native = match self.native.recognise(call) {
            Some(node) if self.loads == elf::loads() => node,
            _ => self.learn_native(call),
        };
        Site { native, python: self.python_node() }
    }

    /// The same for a call that is made very often.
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
            let origin = if self.repeats.has_python(at)? { self.python_thread.quick_fingerprint() } else { None };
            if let Some(repeat) = self.repeats.take(at, frequent.stamp(call, origin), call) {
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
            let (name, stamp) = (frequent.name(call, python), frequent.stamp(call, python));
            let path = &path[..if python.is_some() { 1 } else { length }];
            self.repeats.remember(name, stamp, python.is_some(), path, repeat);
        }
    }

    /// Of the call that was recalled last.
    #[inline(always)]
    pub fn set_outcome(&mut self, outcome: u64) {
        self.repeats.set_outcome(outcome);
    }

    #[inline(never)]
    pub fn of_slowly(&mut self, call: Call) -> Site {
        self.of(call)
    }

    /// The site of whatever called into the agent without passing a hook.
    pub fn here(&mut self) -> Site {
        Site { native: self.unwind(0).1, python: self.python_node() }
    }

    /// The same, as if it had been called from within this function.
    pub fn through(&mut self, function: usize) -> Site {
        let mut path = self.unwind(0).0;
        path.insert(0, Return { place: 0, address: function + 1 });
        let native = elf::without_forks(|| lock(&self.session.interner).native(&path));
        Site { native, python: self.python_node() }
    }

    fn unwind(&self, from: usize) -> (Vec<Return>, u32) {
        if !self.session.has_memory() {
            return (Vec::new(), 0);
        }
        elf::without_forks(|| {
            let path = unwind::callers(from);
            let node = lock(&self.session.interner).native(&path);
            (path, node)
        })
    }

    #[cold]
    fn learn_native(&mut self, call: Call) -> u32 {
        let _guard = Uninterrupted::begin();
        let loads = elf::loads();
        if std::mem::replace(&mut self.loads, loads) != loads {
            self.native = Paths::default();
        }
        let (path, node) = self.unwind(call.depth());
        self.native.remember(call, path, node);
        node
    }

    #[inline(always)]
    fn python_node(&mut self) -> u32 {
        let Some(fingerprint) = python::fingerprint() else { return 0 };
        match self.python.get(&fingerprint) {
            Some(node) => *node,
            None => self.learn_python(fingerprint),
        }
    }

    #[cold]
    fn learn_python(&mut self, fingerprint: u64) -> u32 {
        if !self.session.has_memory() {
            return 0;
        }
        let _guard = Uninterrupted::begin();
        let frames = python::frames();
        let node = lock(&self.session.interner).python(&frames);
        hash::cache(&mut self.python, REMEMBERED, fingerprint, node);
        node
    }
}
