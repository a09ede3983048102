//! Calls that are mostly only counted: those recorded at their first use, and those recorded when they fail.
//!
//! Whether a success will be recorded is decided before the call, so one that is only counted reads no clock.

use super::call::{describe, show_structure};
use super::gate;
use crate::platform::hook_code::Call;
use crate::platform::rarely;
use crate::thread::Thread;
use crate::writer::Lane;
use crate::{driver, variables};

/// Counts a success towards the end of the time after a failure. Returns whether it is the retry.
pub(super) fn count_after_failure(thread: &mut Thread, call: Call) -> bool {
    let retry = &mut thread.retry;
    let is_retry = retry.calls_left > 0 && retry.hook == call.hook();
    retry.calls_left = if is_retry { 0 } else { retry.calls_left.saturating_sub(1) };
    thread.progress += u64::from(is_retry);
    is_retry
}

/// Makes a call and records it.
#[cold]
pub fn make_recorded(thread: &mut Thread, call: Call) -> u32 {
    show_structure(thread, call);
    let returned = gate::pass_timed(thread, call);
    if returned.result != 0 {
        return returned.result;
    }
    count_after_failure(thread, call);
    let made = describe(thread, call, returned);
    thread.record(Lane::Detail, returned.ended, returned.news(made, 0));
    0
}

/// A call whose success is recorded only if it is the retry of a failure.
#[inline(always)]
pub fn plain(thread: &mut Thread, call: Call) -> u32 {
    if thread.retry.calls_left > 0 {
        rarely();
        if thread.retry.hook == call.hook() {
            return make_recorded(thread, call);
        }
        thread.retry.calls_left -= 1;
    }
    gate::pass(thread, call)
}

pub fn init(thread: &mut Thread, call: Call) -> u32 {
    // A start that failed has kept nothing of what it read.
    if !thread.session.attached && driver::device_count().is_none() && thread.session.region.used_devices().is_empty() {
        variables::remember();
    }
    plain(thread, call)
}

/// Makes a call, and records it if it is the first like it since the last death, or follows a failure.
#[inline(always)]
pub(super) fn first_use(thread: &mut Thread, call: Call, detail: u64) -> u32 {
    let key = thread.key(call, detail);
    if thread.retry.calls_left == 0 && thread.recorded.get(key).is_some() {
        return gate::pass(thread, call);
    }
    let result = make_recorded(thread, call);
    if result == 0 {
        thread.recorded.set(key, 0);
    }
    result
}
