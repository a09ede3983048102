//! What a push, a pop and a set record. A pair with nothing recorded inside it is only counted.

use super::call::describe;
use super::gate;
use super::work::make_recorded;
use crate::platform::hook_code::Call;
use crate::thread::Thread;
use crate::wire::Placement;
use crate::writer::Lane;
use std::sync::atomic::Ordering::Relaxed;

#[inline(always)]
pub fn push(thread: &mut Thread, call: Call) -> u32 {
    thread.check_top();
    let result = gate::pass(thread, call);
    if result != 0 {
        return result;
    }
    let site = thread.sites.of(call);
    if thread.session.is_under_pytest() {
        note_test(thread);
    }
    thread.stack.push(Placement { context: call.arg(0), source: call.at(site) });
    if !thread.stack.may_stay_open() || thread.retry.calls_left > 0 {
        record_open_pushes(thread);
    }
    0
}

/// A push is recorded late, and must not be taken for an earlier test's.
#[cold]
fn note_test(thread: &mut Thread) {
    if thread.session.test.has_changed() {
        thread.write();
    }
}

#[cold]
fn record_open_pushes(thread: &mut Thread) {
    thread.retry.calls_left = thread.retry.calls_left.saturating_sub(1);
    thread.write();
}

#[inline(always)]
pub fn pop(thread: &mut Thread, call: Call) -> u32 {
    thread.check_top();
    if !thread.stack.has_open_push() {
        return replace_top(thread, call, 0);
    }
    let result = gate::pass(thread, call);
    if result != 0 {
        return result;
    }
    thread.stack.pop();
    thread.slot.pairs.store(thread.slot.pairs.load(Relaxed).wrapping_add(1), Relaxed);
    0
}

#[inline(always)]
pub fn set(thread: &mut Thread, call: Call) -> u32 {
    let context = call.arg(0);
    if context != thread.stack.top() {
        thread.check_top();
        return replace_top(thread, call, context);
    }
    let key = thread.key(call, call.depth() as u64);
    if context != 0 && thread.recorded.get(key).is_none() {
        return first_set(thread, call, key);
    }
    gate::pass(thread, call)
}

/// It changes nothing, but shows that this caller, too, means this context.
#[cold]
fn first_set(thread: &mut Thread, call: Call, key: u64) -> u32 {
    let result = make_recorded(thread, call);
    if result == 0 {
        thread.recorded.set(key, 0);
    }
    result
}

/// Makes and records a pop, if `context` is 0, or a set.
#[inline(never)]
fn replace_top(thread: &mut Thread, call: Call, context: u64) -> u32 {
    let returned = gate::pass_timed(thread, call);
    if returned.result != 0 {
        return returned.result;
    }
    let made = describe(thread, call, returned);
    thread.progress += u64::from(context != 0);
    let mut writer = thread.write();
    writer.add(Lane::Lifecycle, thread.tid, returned.ended, returned.news(made, 0));
    thread.stack.replace_top(Placement { context, source: made.source });
    drop(writer);
    if thread.slot.partial.load(Relaxed) != 0 {
        thread.check_top();
    }
    0
}
