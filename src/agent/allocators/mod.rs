//! The frameworks' own allocators, which hand out the memory that they have taken from the driver.
//!
//! PyTorch's reports every block through an import, which `torch` redirects. CuPy and JAX have no such way in, so
//! under `--tensors` a Python helper reads them.

pub mod helper;
mod python_api;
pub mod torch;

use crate::ledger::PoolId;
use crate::platform::threads::{self, Uninterrupted};
use crate::python;
use crate::session::{EXIT_HAS_BEGUN, Session, lock};
use crate::thread::Thread;
use crate::wire::{News, PoolSlot, Source};
use crate::writer::Lane;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// A failure is recorded with the blocks of at most this many call paths.
const PATHS_AT_FAILURE: usize = 512;

/// Whether the program's own code has ended. Python then frees every tensor, which is not worth reporting.
#[inline(always)]
pub fn is_over() -> bool {
    EXIT_HAS_BEGUN.load(Relaxed) || python::is_finalising()
}

/// Looks for allocators that have been loaded, or asked for, since the last time. Each takes memory from the driver
/// before it hands any out, so that is when this runs.
pub fn keep_watching(session: &Session) {
    torch::watch(session);
    helper::start_if_wanted(session);
}

/// Records what is in every pool right now. By the time that a reader samples, a failed program has cleaned up.
pub fn record_state(thread: &mut Thread) {
    let region = thread.session.region;
    if region.used_pools().is_empty() || !thread.session.has_memory() {
        return;
    }
    let _guard = Uninterrupted::begin();
    let mut paths = Vec::new();
    for (path, slot) in (0..).zip(region.used_paths()) {
        if slot.count.load(Relaxed) > 0 {
            paths.push([path, slot.bytes.load(Relaxed), slot.count.load(Relaxed), slot.times.load(Relaxed)]);
        }
    }
    paths.sort_unstable_by_key(|[_, bytes, ..]| std::cmp::Reverse(*bytes));
    let is_whole = paths.len() <= PATHS_AT_FAILURE;
    paths.truncate(PATHS_AT_FAILURE);
    let tid = thread.tid;
    let mut writer = thread.write();
    for (id, slot) in (0..=PoolId::MAX).zip(region.used_pools()) {
        if let Some(pool) = slot.read(id) {
            writer.add(Lane::Detail, tid, 0, News::Pool { pool });
        }
    }
    writer.add(Lane::Detail, tid, 0, News::Paths { rows: paths.as_flattened().into(), is_whole });
}

/// An allocator has given up on a request. `pool` is None if it has never served one.
fn record_refusal(thread: &mut Thread, pool: Option<&PoolSlot>, source: Source, device: u32, bytes: u64) {
    record_state(thread);
    thread.note(News::PoolRefused { source, device, bytes });
    if let Some(pool) = pool {
        pool.served.store(0, Relaxed);
        pool.refused.store(bytes, Relaxed);
    }
}

/// After a refusal, records each request that is served and is larger than those before it. From these a reader
/// tells whether the program has recovered, which may take no driver call.
#[cold]
fn record_served(session: &Session, pool: &PoolSlot, bytes: u64) {
    let is_in_full = bytes >= pool.refused.load(Relaxed);
    if is_in_full {
        pool.refused.store(0, Relaxed);
    }
    let before = pool.served.load(Relaxed);
    if is_in_full || bytes >= before + before / 8 && bytes > before {
        pool.served.store(bytes, Relaxed);
        session.write().note(threads::tid(), News::PoolServed { source: pool.source(), bytes });
    }
}

/// Stops following an allocator's pools, and says why. With no `source`, it is the helper that cannot run.
#[cold]
fn stop(session: &Session, source: Option<Source>, reason: &[u8]) {
    let _guard = Uninterrupted::begin();
    for pool in session.region.used_pools().iter().filter(|pool| Some(pool.source()) == source) {
        pool.is_live.store(0, Release);
    }
    let reason = lock(&session.interner).text(reason);
    session.write().note(threads::tid(), News::PoolStopped { source, reason });
}
