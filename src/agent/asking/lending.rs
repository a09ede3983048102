//! Makes a refused call again in its handles' context, and keeps its order with the caller's other work.
//!
//! The call is on a default stream, and each context has its own, so each of the two must be waited for in turn. That
//! takes longer than a launch. A run of such launches is therefore waited for only once, at the next other call.

use super::{count, describe, exchange};
use crate::calls::{Class, Work};
use crate::own_calls::{POP, PUSH, SYNC_STREAM, out};
use crate::platform::hook_code::Call;
use crate::races;
use crate::record::call::row;
use crate::session::Session;
use crate::thread::Thread;
use crate::wire::{INVALID_HANDLE, Remedy};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// None if the context cannot be made current.
///
/// # Safety
/// The context is alive.
unsafe fn in_context<T>(context: u64, work: impl FnOnce() -> T) -> Option<T> {
    let mut popped = 0u64;
    // SAFETY: as the caller promises, and a pop takes only the place for its answer.
    unsafe {
        if PUSH.call([context]) != 0 {
            return None;
        }
        let result = work();
        POP.call([out(&mut popped)]);
        Some(result)
    }
}

fn await_default_stream(handle: u64) {
    // SAFETY: a default stream's handle is valid in any context.
    unsafe { SYNC_STREAM.call([handle]) };
}

/// Another thread could queue work between two launches of a run, without our knowing which came first.
fn is_only_thread(session: &Session) -> bool {
    session.region.used_threads().iter().filter(|slot| slot.tid.load(Relaxed) != 0).count() == 1
}

pub fn lend(thread: &Thread, call: Call, context: u64) -> u32 {
    let session = thread.session;
    let stream = races::target(thread, call).map_or(0, |target| target.stream.handle);
    let is_launch = row(call).class == Class::Use(Work::Launch);
    let may_begin_run = is_launch && stream == 0 && session.races.is_none() && is_only_thread(session);
    await_default_stream(stream);
    let make = || {
        let result = call.forward();
        if may_begin_run {
            session.lent.store(context, SeqCst);
            // This keeps every call off the gate's plain way, even once ctxtop has gone.
            session.epoch.fetch_max(1, Relaxed);
        } else {
            await_default_stream(stream);
        }
        result
    };
    // SAFETY: ctxtop has seen that the context is alive.
    unsafe { in_context(context, make) }.unwrap_or_else(|| call.forward())
}

/// Makes a launch as the next of a run, if it is known to belong there. Otherwise it first waits for the run.
pub fn continue_run(thread: &mut Thread, call: Call, make: &mut dyn FnMut(&mut Thread) -> u32) -> Option<u32> {
    let session = thread.session;
    let context = session.lent.load(SeqCst);
    let class = row(call).class;
    let is_unordered = matches!(class, Class::Push | Class::Pop | Class::Set) || row(call).is_probe();
    if context == 0 || is_unordered {
        return None;
    }
    let is_alone = is_only_thread(session);
    if is_alone && class == Class::Use(Work::Launch) {
        let (invocation, detail) = describe(thread, call, INVALID_HANDLE);
        if let Some(answer) = exchange::remembered(thread, invocation.source, detail)
            && (answer.remedy, answer.handle) == (Some(Remedy::Lend), context)
            && count(thread, invocation.source, answer)
        {
            // SAFETY: a call that could have killed the context would have ended the run.
            let result = unsafe { in_context(context, || make(thread)) };
            thread.check_top();
            return result;
        }
    }
    // SAFETY: the same.
    unsafe { in_context(context, || await_default_stream(0)) };
    // The run's own thread may be adding to it right now, unless this is the only one.
    if is_alone || class.is_lethal() || class == Class::BeginCapture {
        session.lent.store(0, SeqCst);
    }
    None
}
