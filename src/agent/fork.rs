//! The handlers around a fork. They keep who forked, for a child that goes on to call CUDA.

use crate::child::{self, Fork};
use crate::elf::FORK_LOCK;
use crate::platform::threads::{self, Uninterrupted};
use crate::platform::{hook_code, process};
use crate::session::{EXIT_HAS_BEGUN, Session};
use crate::thread::current;
use crate::{driver, heap, python, stubs, unwind};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// The pointer of the thread that holds `FORK_LOCK` for a fork, and what it noted.
static FORKING_THREAD: AtomicUsize = AtomicUsize::new(0);
static FORK: AtomicPtr<Fork> = AtomicPtr::new(std::ptr::null_mut());

pub fn prepare() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| _ = process::at_fork(before, in_parent, in_child));
}

/// The driver calls the agent from inside its first `cuInit`, which may fail afterwards.
fn cuda_has_started() -> bool {
    let has_devices = Session::current().is_some_and(|session| !session.region.used_devices().is_empty());
    has_devices || child::inherits_cuda() || stubs::are_hooked() && driver::device_count().is_some()
}

extern "C" fn before() {
    // A fork from inside a hook, by the driver or a signal handler, may already hold the lock.
    if current::is_inside_hook() || heap::is_low() {
        return;
    }
    let _guard = Uninterrupted::begin();
    FORK_LOCK.lock();
    let fork = Fork {
        parent: std::process::id(),
        tid: threads::tid(),
        cuda_had_started: cuda_has_started(),
        native: unwind::callers(0),
        python: python::frames(),
    };
    FORK.store(Box::into_raw(Box::new(fork)), Relaxed);
    FORKING_THREAD.store(threads::thread_pointer(), Relaxed);
}

fn finish() -> Option<Box<Fork>> {
    FORKING_THREAD.compare_exchange(threads::thread_pointer(), 0, Relaxed, Relaxed).ok()?;
    // SAFETY: this thread ran `before`, which made the box and took the lock.
    unsafe {
        let fork = Box::from_raw(FORK.load(Relaxed));
        FORK_LOCK.unlock();
        Some(fork)
    }
}

extern "C" fn in_parent() {
    let _guard = Uninterrupted::begin();
    finish();
}

extern "C" fn in_child() {
    let _guard = Uninterrupted::begin();
    let mut is_awaited = true;
    if let Some(parent) = Session::replace(None) {
        parent.abandon();
        // Nobody is waiting for the children of a process that was merely attached to.
        is_awaited = !parent.leased.load(Relaxed);
    }
    match finish() {
        Some(fork) if is_awaited => child::set_origin(fork),
        _ => hook_code::switch(EXIT_HAS_BEGUN.load(Relaxed)),
    }
}
