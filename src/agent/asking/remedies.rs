//! Carries an answer out. Each function returns the result that the caller is to get.

use crate::calls::Class;
use crate::hooks;
use crate::own_calls::{POP, SET_CURRENT, out};
use crate::platform::hook_code::Call;
use crate::record::call::row;
use crate::thread::Thread;
use crate::wire::{ARGS, Invocation, News, Placement, Source};
use crate::writer::Lane;

pub fn leave_out(thread: &Thread, call: Call) -> u32 {
    let place = call.arg(0) as *mut u64;
    if row(call).class == Class::Pop && !place.is_null() {
        // SAFETY: a pop's caller has given this place for the driver to write the context to.
        unsafe { place.write_unaligned(thread.stack.top()) };
    }
    0
}

/// Records a change that we have made to the stack, as a call of `function` from the overruled call's own line.
fn record_new_top(thread: &mut Thread, function: &str, overruled: Source, context: u64) {
    let Some(hook) = hooks::find(function) else { return thread.check_top() };
    let source = Source { hook, ..overruled };
    let mut args = [0; ARGS];
    args[0] = context;
    let mut writer = thread.write();
    writer.add(Lane::Lifecycle, thread.tid, 0, News::Untimed { call: Invocation { source, args } });
    thread.stack.replace_top(Placement { context, source });
}

pub fn only_pop(thread: &mut Thread, source: Source) -> u32 {
    let mut popped = 0u64;
    // SAFETY: it takes only the place for its answer.
    if unsafe { POP.call([out(&mut popped)]) } == 0 {
        record_new_top(thread, POP.name, source, 0);
    }
    0
}

pub fn bind(thread: &mut Thread, call: Call, source: Source, context: u64) -> u32 {
    // SAFETY: ctxtop has seen that this context is alive.
    if unsafe { SET_CURRENT.call([context]) } == 0 {
        record_new_top(thread, SET_CURRENT.name, source, context);
    }
    call.forward()
}
