//! Where a thread's call comes from. A path that it has taken before costs no unwinding.

use crate::hash::{self, Map, mix};
use crate::platform::hook_code::Call;
use crate::platform::process;
use crate::platform::threads::{self, Return, Uninterrupted};
use crate::session::{Session, lock};
use crate::unwind::{self, Paths};
use crate::wire::{Site, WAITER_FOLLOWS};
use crate::{elf, python};
use std::sync::atomic::Ordering::Relaxed;

/// Past this many Python stacks the cache starts over.
const REMEMBERED: usize = 8192;

/// A waiting line that has been found is reused for this many nanoseconds.
const WAITER_LIFE: u64 = 1_000_000_000;

pub struct Sites {
    session: &'static Session,
    native: Paths,
    /// The loader's count for which the paths hold. A new library may have an unloaded one's addresses.
    loads: u64,
    python: Map<u64, u32>,
    /// For `python_or_waiting`: the node with the waiters' frames, and when that was found.
    waiting: Map<u64, (u32, u64)>,
    /// It has made a call with no Python frames, so it may be a library's own thread, such as autograd's.
    pub has_lacked_python: bool,
}

impl Sites {
    pub(super) fn new(session: &'static Session) -> Sites {
        Sites {
            session,
            native: Paths::default(),
            loads: 0,
            python: Map::default(),
            has_lacked_python: false,
            waiting: Map::default(),
        }
    }

    fn native_node(&mut self, call: Call) -> u32 {
        match self.native.recognise(call) {
            Some(node) if self.loads == elf::loads() => node,
            _ => self.learn_native(call),
        }
    }

    pub fn of(&mut self, call: Call) -> Site {
        Site { native: self.native_node(call), python: self.python_node() }
    }

    /// The same, but on a library's own thread with the line that waits for it.
    pub fn of_work(&mut self, call: Call) -> Site {
        Site { native: self.native_node(call), python: self.python_or_waiting() }
    }

    /// The Python frames of an allocation. On a library's own thread, they include those of the threads that wait.
    ///
    /// Looking for those takes a millisecond. But a thread that waits has made the latest allocation from Python just
    /// before, so while that is the same one as last time, so are the waiters.
    pub fn python_or_waiting(&mut self) -> u32 {
        let own = self.python_node();
        if own != 0 && !self.has_lacked_python || !python::is_running() {
            self.session.latest_python.store(own, Relaxed);
            return own;
        }
        let key = mix(own.into(), u64::from(self.session.latest_python.load(Relaxed)) << 32);
        let now = process::now();
        if let Some(&(node, found)) = self.waiting.get(&key)
            && now - found < WAITER_LIFE
        {
            return node;
        }
        let node = self.with_waiters(Site { native: 0, python: own }).python;
        let _guard = Uninterrupted::begin();
        hash::cache(&mut self.waiting, REMEMBERED, key, (node, now));
        node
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

    /// Adds the stacks of the Python threads that may be waiting for this one. A reader decides if one of them is.
    #[cold]
    pub fn with_waiters(&mut self, site: Site) -> Site {
        if !python::is_readable() || threads::tid() == std::process::id() || !self.session.has_memory() {
            return site;
        }
        let _guard = Uninterrupted::begin();
        let waiters = python::waiters();
        if waiters.is_empty() {
            return site;
        }
        let mut frames = python::frames();
        for waiter in waiters {
            frames.push(python::Frame { file: String::new(), function: String::new(), line: WAITER_FOLLOWS });
            frames.extend(waiter);
        }
        Site { python: lock(&self.session.interner).python(&frames), ..site }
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
            self.native.forget();
        }
        let (path, node) = self.unwind(call.depth());
        self.native.remember(call, path, node);
        node
    }

    pub fn python_node(&mut self) -> u32 {
        let Some(fingerprint) = python::fingerprint() else {
            self.has_lacked_python = true;
            return 0;
        };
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
