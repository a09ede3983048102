//! A forked child must never write to its parent's region. It gets its own at its first driver call.

use crate::session::{Lane, Session, lock};
use crate::unwind::{self, FORK_LOCK, Return};
use crate::wire::{Hints, Record, Site, kind, state};
use crate::{hooks, python, sys, thread};
use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

struct Fork {
    parent: u32,
    tid: u32,
    native: Vec<Return>,
    python: Vec<python::Frame>,
}

thread_local! {
    static FORKING: Cell<*mut Fork> = const { Cell::new(std::ptr::null_mut()) };
}

/// In a child that has no session yet, the fork that made it.
static ORIGIN: AtomicPtr<Fork> = AtomicPtr::new(std::ptr::null_mut());

pub fn prepare() {
    static PREPARED: Once = Once::new();
    // SAFETY: the handlers are plain functions, and the agent is never unloaded.
    PREPARED.call_once(|| _ = unsafe { sys::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
}

extern "C" fn before() {
    // A fork from inside a hook, by the driver or a signal handler, may already hold the lock.
    if thread::is_inside_hook() {
        return;
    }
    let _errno = sys::Errno::keep();
    FORK_LOCK.acquire();
    let fork =
        Fork { parent: std::process::id(), tid: sys::tid(), native: unwind::callers(0), python: python::frames() };
    FORKING.set(Box::into_raw(Box::new(fork)));
}

fn finish() -> Option<Box<Fork>> {
    let fork = Some(FORKING.replace(std::ptr::null_mut())).filter(|fork| !fork.is_null())?;
    FORK_LOCK.release();
    // SAFETY: `before` made it from a box, and it has just been taken out of the cell.
    Some(unsafe { Box::from_raw(fork) })
}

extern "C" fn in_parent() {
    let _errno = sys::Errno::keep();
    finish();
}

extern "C" fn in_child() {
    let _errno = sys::Errno::keep();
    let (fork, parent) = (finish(), Session::replace(None));
    if let Some(parent) = parent {
        parent.abandon();
    }
    // Nobody is waiting for the children of a process that was merely attached to.
    match fork.filter(|_| parent.is_none_or(|parent| !parent.leased.load(Ordering::Relaxed))) {
        Some(fork) => ORIGIN.store(Box::into_raw(fork), Ordering::Release),
        None => hooks::open_gate(crate::exit::has_begun()),
    }
}

pub fn open_child_session() -> Option<&'static Session> {
    let fork = Some(ORIGIN.swap(std::ptr::null_mut(), Ordering::Acquire)).filter(|fork| !fork.is_null())?;
    // SAFETY: `in_child` made it from a box, and the swap gave it to this thread alone.
    let fork = unsafe { Box::from_raw(fork) };
    let session = Session::open(false, Hints::default())?;
    let mut interner = lock(&session.interner);
    let site = Site { native: interner.native(&fork.native), python: interner.python(&fork.python) };
    drop(interner);
    let mut record = Record { tid: fork.tid, kind: kind::FORK, site, ..Record::default() };
    record.args[0] = fork.parent.into();
    session.write().add(Lane::Lifecycle, record);
    session.publish(state::HOOKED);
    Some(session)
}
