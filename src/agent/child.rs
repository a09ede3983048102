//! A forked child must never write to its parent's region. It gets its own at its first driver call.

use crate::platform::threads::Return;
use crate::python;
use crate::session::{Session, lock};
use crate::wire::{Hints, News, Site, state};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

pub struct Fork {
    pub parent: u32,
    pub tid: u32,
    /// False if the parent's `cuInit` had failed.
    pub cuda_had_started: bool,
    pub native: Vec<Return>,
    pub python: Vec<python::Frame>,
}

/// In a child that has no session yet, the fork that made it.
static ORIGIN: AtomicPtr<Fork> = AtomicPtr::new(std::ptr::null_mut());

static INHERITS_CUDA: AtomicBool = AtomicBool::new(false);

/// Whether this process was forked after CUDA had started.
pub fn inherits_cuda() -> bool {
    INHERITS_CUDA.load(Relaxed)
}

pub fn set_origin(fork: Box<Fork>) {
    INHERITS_CUDA.store(fork.cuda_had_started, Relaxed);
    ORIGIN.store(Box::into_raw(fork), Release);
}

pub fn open_session() -> Option<&'static Session> {
    let fork = ORIGIN.swap(std::ptr::null_mut(), Acquire);
    if fork.is_null() {
        return None;
    }
    // SAFETY: `set_origin` made it from a box, and the swap gave it to this thread alone.
    let fork = unsafe { Box::from_raw(fork) };
    let session = Session::open(false, Hints::default())?;
    if fork.cuda_had_started {
        let native = lock(&session.interner).native(&fork.native);
        let site = Site { native, python: lock(&session.interner).python(&fork.python) };
        let mut writer = session.write();
        // The child still has the environment of the fork, which says what test that was in.
        session.test.note(&mut writer, fork.tid);
        writer.note(fork.tid, News::Forked { parent: fork.parent, site });
    }
    session.publish(state::HOOKED);
    Some(session)
}
