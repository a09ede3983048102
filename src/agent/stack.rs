//! What a push, a pop and a set record. A pair with nothing recorded inside it is only counted.

use crate::calls::{describe, failed, record_use};
use crate::hooks::Call;
use crate::session::Lane;
use crate::sys;
use crate::thread::{Entry, Thread};
use crate::wire::kind;
use std::sync::atomic::Ordering::Relaxed;

#[inline(always)]
pub fn push(thread: &mut Thread, call: Call) -> u32 {
    thread.check_top();
    let result = call.forward_short();
    if result != 0 {
        failed(thread, call, result);
        return result;
    }
    let site = thread.site(call);
    thread.push(Entry { context: call.arg(0), site, hook: call.index() });
    if !thread.may_defer() || thread.retry.1 > 0 {
        flush(thread);
    }
    result
}

#[cold]
fn flush(thread: &mut Thread) {
    let _errno = sys::Errno::keep();
    thread.retry.1 = thread.retry.1.saturating_sub(1);
    let session = thread.session;
    thread.flush(&mut session.write());
}

#[inline(always)]
pub fn pop(thread: &mut Thread, call: Call) -> u32 {
    thread.check_top();
    let result = call.forward_short();
    if result != 0 {
        failed(thread, call, result);
    } else if thread.has_open_push() {
        thread.pop();
        thread.slot.pairs.store(thread.slot.pairs.load(Relaxed).wrapping_add(1), Relaxed);
    } else {
        replace_top(thread, call, 0);
    }
    result
}

#[inline(always)]
pub fn set(thread: &mut Thread, call: Call) -> u32 {
    let context = call.arg(0);
    let changes = context != thread.top();
    if changes {
        thread.check_top();
    }
    let result = call.forward_short();
    if result != 0 {
        failed(thread, call, result);
    } else if changes {
        replace_top(thread, call, context);
    } else if context != 0 {
        // It changes nothing, but shows that this caller, too, means this context.
        let key = thread.key(call, call.depth() as u64);
        if thread.recall(key).is_none() {
            record_use(thread, call, Some(key));
        }
    }
    result
}

/// Records a pop, if `context` is 0, or a set.
#[inline(never)]
fn replace_top(thread: &mut Thread, call: Call, context: u64) {
    let site = thread.site(call);
    thread.record_with(Lane::Lifecycle, describe(call, kind::CALL, 0, site), |thread, _| {
        thread.pop();
        if context != 0 {
            thread.push(Entry { context, site, hook: call.index() });
        }
    });
    if thread.slot.partial.load(Relaxed) != 0 {
        thread.check_top();
    }
}
