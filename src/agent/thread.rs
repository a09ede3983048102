//! A thread's own state: its context stack, and what it has already recorded.

use crate::hash::{Map, mix};
use crate::hooks::Call;
use crate::session::{Lane, Session, Writer, lock};
use crate::unwind::{self, FORK_LOCK, Paths};
use crate::wire::{ARGS, MIRRORED_DEPTH, Record, Site, ThreadSlot, kind};
use crate::{driver, exit, fork, python, shortcut, sys};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Unrecorded pushes that may be open at once.
const OPEN_PUSHES: usize = 4;
/// Past this many entries a cache starts over.
const REMEMBERED: usize = 8192;

static END_KEY: AtomicU32 = AtomicU32::new(u32::MAX);

thread_local! {
    /// It has no destructor, so it still works while other thread-locals are being destroyed.
    static CURRENT: Cell<*mut Thread> = const { Cell::new(std::ptr::null_mut()) };
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub context: u64,
    pub site: Site,
    pub hook: u16,
}

pub struct Thread {
    pub session: &'static Session,
    pub slot: &'static ThreadSlot,
    pub tid: u32,
    pub stack: Vec<Entry>,
    /// Sums up the top entry: which context, put there from where.
    pub placement: u64,
    /// Calls that need no second record, each with its site or a count.
    pub seen: Map<u64, u64>,
    /// The latest key in `seen` that was asked for, with its value.
    pub latest: (u64, u64),
    /// After a failure: its hook, and for how many more calls a recovery is looked for.
    pub retry: (u16, u8),
    pub launches: usize,
    told: usize,
    paths: Paths,
    python: Map<u64, u32>,
}

pub fn prepare() {
    let mut key = 0;
    // SAFETY: the destructor is a plain function, and the agent is never unloaded.
    if unsafe { sys::pthread_key_create(&raw mut key, ended) } == 0 {
        END_KEY.store(key, Relaxed);
    }
}

fn arm_destructor(round: usize) {
    // SAFETY: the value is only a count. A key that was never made gives an error.
    unsafe { sys::pthread_setspecific(END_KEY.load(Relaxed), round as *const c_void) };
}

/// Other libraries' destructors may still call the driver, so the thread ends in the third round.
extern "C" fn ended(round: *mut c_void) {
    if (round as usize) < 3 {
        return arm_destructor(round as usize + 1);
    }
    if let Some(thread) = existing() {
        let session = thread.session;
        let mut writer = session.write();
        thread.flush(&mut writer);
        writer.note(thread.tid, kind::THREAD_END, &[]);
        writer.region.header.calls.fetch_add(thread.slot.calls.swap(0, Relaxed), Relaxed);
        writer.region.header.pairs.fetch_add(thread.slot.pairs.swap(0, Relaxed), Relaxed);
        thread.slot.tid.store(0, Release);
    }
    shortcut::clear();
    let thread = CURRENT.replace(std::ptr::null_mut());
    if !thread.is_null() {
        // SAFETY: it came from a box in `begin`, and nothing refers to it any more.
        drop(unsafe { Box::from_raw(thread) });
    }
}

/// This thread's state, if it has one in the current session and is not inside a hook.
pub fn existing() -> Option<&'static mut Thread> {
    usable(CURRENT.get())
}

#[inline(always)]
fn usable(thread: *mut Thread) -> Option<&'static mut Thread> {
    let thread = Some(thread).filter(|thread| !thread.is_null())?;
    // SAFETY: only this thread uses its state. A hook marks itself in the slot for as long as it
    // holds the reference, so a nested call or a signal handler does not get a second one.
    unsafe {
        ((*thread).slot.inside.load(Relaxed) == 0 && std::ptr::eq((*thread).session, Session::current()?))
            .then(|| &mut *thread)
    }
}

/// Like `existing`, but makes the state if need be.
#[inline(always)]
pub fn current() -> Option<&'static mut Thread> {
    #[cold]
    fn the_long_way() -> Option<&'static mut Thread> {
        existing().or_else(begin)
    }
    usable(shortcut::get()).or_else(the_long_way)
}

/// For a thread that has made many calls, and so is not one that starts CUDA in its last destructor.
pub fn take_shortcut() {
    shortcut::set(CURRENT.get());
}

pub fn is_inside_hook() -> bool {
    // SAFETY: the pointer is null or this thread's own state, and only its slot is read.
    !CURRENT.get().is_null() && unsafe { (*CURRENT.get()).slot.inside.load(Relaxed) != 0 }
}

#[cold]
fn begin() -> Option<&'static mut Thread> {
    if is_inside_hook() {
        return None;
    }
    let _errno = sys::Errno::keep();
    let session = Session::current().or_else(fork::open_child_session)?;
    let tid = sys::tid();
    let mut name = [0u64; 2];
    // SAFETY: PR_GET_NAME writes sixteen bytes.
    unsafe { sys::prctl(16, name.as_mut_ptr()) };
    let slot = claim_slot(session, tid, name);
    let thread = Thread {
        session,
        slot,
        tid,
        stack: Vec::new(),
        placement: 0,
        seen: Map::default(),
        latest: (0, 0),
        retry: (0, 0),
        launches: 0,
        told: 0,
        paths: Paths::default(),
        python: Map::default(),
    };
    // The state of an earlier session is leaked: an interrupted hook further up may still hold it.
    CURRENT.set(Box::into_raw(Box::new(thread)));
    arm_destructor(1);
    if tid == std::process::id() {
        exit::watch_main_thread();
    }
    let thread = existing()?;
    if session.attached && !exit::is_shut_down() {
        slot.inside.store(u32::MAX, Relaxed);
        thread.learn_stack();
        slot.inside.store(0, Relaxed);
    }
    Some(thread)
}

fn claim_slot(session: &'static Session, tid: u32, name: [u64; 2]) -> &'static ThreadSlot {
    let mut writer = session.write();
    writer.note(tid, kind::THREAD_START, &name);
    let slot = match writer.region.threads.iter().enumerate().find(|(_, slot)| slot.tid.load(Relaxed) == 0) {
        Some((at, slot)) => {
            writer.region.header.threads.fetch_max(at as u64 + 1, Relaxed);
            slot
        }
        // Such a thread is still recorded, and each of its pushes at once.
        // SAFETY: a slot is all atomic integers, for which zero is valid.
        None => Box::leak(Box::new(unsafe { std::mem::zeroed::<ThreadSlot>() })),
    };
    slot.depth.store(0, Relaxed);
    slot.told.store(0, Relaxed);
    slot.partial.store(session.attached.into(), Relaxed);
    slot.name.iter().zip(name).for_each(|(cell, word)| cell.store(word, Relaxed));
    slot.tid.store(tid, Release);
    slot
}

impl Thread {
    /// After an attach: lists the stack by popping and pushing back. It stops at a dead context,
    /// which may not survive being popped.
    fn learn_stack(&mut self) {
        let mut popped = Vec::new();
        while let Some(device) = driver::current_device().filter(|_| popped.len() < ARGS - 1) {
            let Some(context) = driver::pop() else { break };
            popped.insert(0, (context, device));
        }
        let complete = driver::current() == Some(0);
        popped.iter().for_each(|(context, _)| driver::push(*context));
        let session = self.session;
        let mut writer = session.write();
        for (context, device) in &popped {
            crate::contexts::discover(&mut writer, session, self.tid, *context, *device);
        }
        if complete {
            let handles = popped.iter().map(|(context, _)| *context);
            writer.note(
                self.tid,
                kind::STACK,
                &[popped.len() as u64].into_iter().chain(handles.clone()).collect::<Vec<_>>(),
            );
            handles.for_each(|context| self.push(Entry { context, site: Site::default(), hook: 0 }));
            self.slot.partial.store(0, Relaxed);
            self.mark_told();
        }
        drop(writer);
        self.check_top();
    }

    #[inline(always)]
    pub fn top(&self) -> u64 {
        self.stack.last().map_or(0, |entry| entry.context)
    }

    #[inline(always)]
    fn top_changed(&mut self) {
        self.placement = self.stack.last().map_or(0, |top| mix(top.context, top.site.pack()));
        self.slot.depth.store(self.stack.len() as u32, Release);
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        if let Some(mirror) = self.slot.stack.get(self.stack.len()) {
            mirror.context.store(entry.context, Relaxed);
            mirror.site.store(entry.site.pack(), Relaxed);
            mirror.hook.store(entry.hook.into(), Relaxed);
        }
        self.stack.push(entry);
        self.top_changed();
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.stack.pop();
        self.top_changed();
    }

    #[inline(always)]
    pub fn has_open_push(&self) -> bool {
        self.stack.len() > self.told
    }

    /// Whether the open pushes can stay unrecorded, because a reader finds them in the slot.
    #[inline(always)]
    pub fn may_defer(&self) -> bool {
        self.stack.len() <= MIRRORED_DEPTH.min(self.told + OPEN_PUSHES)
            && self.session.region.threads.as_ptr_range().contains(&std::ptr::from_ref(self.slot))
    }

    pub fn mark_told(&mut self) {
        self.told = self.stack.len();
        self.slot.told.store(self.told as u32, Release);
    }

    /// Records the open pushes, because something is about to be recorded inside them.
    pub fn flush(&mut self, writer: &mut Writer<'_>) {
        for entry in self.stack.iter().skip(self.told) {
            let mut args = [0; ARGS];
            args[0] = entry.context;
            writer.add(
                Lane::Lifecycle,
                Record {
                    tid: self.tid,
                    kind: kind::CALL,
                    hook: entry.hook,
                    site: entry.site,
                    args,
                    ..Record::default()
                },
            );
        }
        self.mark_told();
    }

    /// Adds a record, and with it changes the stack or the tables. Returns its sequence number.
    pub fn record_with(
        &mut self,
        lane: Lane,
        record: Record,
        change: impl FnOnce(&mut Thread, &mut Writer<'_>),
    ) -> u64 {
        let _errno = sys::Errno::keep();
        let session = self.session;
        let mut writer = session.write();
        self.flush(&mut writer);
        let sequence = writer.add(lane, Record { tid: self.tid, ..record });
        change(self, &mut writer);
        self.mark_told();
        sequence
    }

    pub fn record(&mut self, lane: Lane, record: Record) -> u64 {
        self.record_with(lane, record, |_, _| {})
    }

    /// Holds the tracked top against the driver's, and records any difference.
    #[inline(always)]
    pub fn check_top(&mut self) {
        if let Some(actual) = driver::current().filter(|actual| *actual != self.top()) {
            self.correct_top(actual);
        }
    }

    #[cold]
    fn correct_top(&mut self, context: u64) {
        let mut args = [0; ARGS];
        args[0] = context;
        self.record_with(Lane::Lifecycle, Record { kind: kind::TOP, args, ..Record::default() }, |thread, _| {
            if context == 0 {
                thread.stack.clear();
            }
            thread.pop();
            if context != 0 {
                thread.push(Entry { context, site: Site::default(), hook: 0 });
            }
        });
    }

    /// The true site of a call. A path that this thread has taken before costs no unwinding.
    #[inline(always)]
    pub fn site(&mut self, call: Call) -> Site {
        let native = self.paths.recognise(call.depth(), call.index()).unwrap_or_else(|| self.unwind(call));
        Site { native, python: python::fingerprint().map_or(0, |print| self.python_node(print)) }
    }

    #[cold]
    fn unwind(&mut self, call: Call) -> u32 {
        let (path, node) = self.intern_callers(call.depth());
        self.paths.remember(call.depth(), call.index(), path, node);
        node
    }

    fn intern_callers(&self, from: usize) -> (Vec<unwind::Return>, u32) {
        let _errno = sys::Errno::keep();
        FORK_LOCK.with(|| {
            let path = unwind::callers(from);
            let node = lock(&self.session.interner).native(&path);
            (path, node)
        })
    }

    fn python_node(&mut self, print: u64) -> u32 {
        if let Some(node) = self.python.get(&print) {
            return *node;
        }
        let _errno = sys::Errno::keep();
        if self.python.len() >= REMEMBERED {
            self.python.clear();
        }
        let frames = python::frames();
        *self.python.entry(print).or_insert(lock(&self.session.interner).python(&frames))
    }

    /// The site of whatever called into the agent without passing a hook.
    pub fn site_uncached(&mut self) -> Site {
        Site {
            native: self.intern_callers(0).1,
            python: python::fingerprint().map_or(0, |print| self.python_node(print)),
        }
    }

    /// The key under which a call is remembered: it changes with the context and after any death.
    #[inline(always)]
    pub fn key(&self, call: Call, detail: u64) -> u64 {
        mix(self.placement.wrapping_add(self.session.epoch.load(Relaxed)), detail ^ u64::from(call.index()) << 48)
    }

    #[inline(always)]
    pub fn recall(&mut self, key: u64) -> Option<u64> {
        if self.latest.0 != key {
            sys::rarely();
            self.latest = (key, *self.seen.get(&key)?);
        }
        Some(self.latest.1)
    }

    pub fn remember(&mut self, key: u64, value: u64) {
        let _errno = sys::Errno::keep();
        if self.seen.len() >= REMEMBERED {
            self.seen.clear();
        }
        self.seen.insert(key, value);
        self.latest = (key, value);
    }
}
