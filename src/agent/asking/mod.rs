//! `--stop` and `--overrule`: a thread asks ctxtop about a call, and does as it is told.
//!
//! The agent chooses which calls are worth a question, and judges none. Only the asking thread waits, and it holds no
//! lock meanwhile.

mod exchange;
mod lending;
mod remedies;
mod tally;

pub use exchange::{Answers, ask, remember, remembered};
pub use tally::count;

use crate::calls::{Arg, Class, ResourceKind, Role, Row, Work};
use crate::hash::mix;
use crate::platform::hook_code::Call;
use crate::platform::threads::Errno;
use crate::record::call::{argument, arguments, row};
use crate::thread::Thread;
use crate::wire::{self, Answer, Invocation, News, Remedy, Source, asks};
use crate::{driver, races};
use std::sync::atomic::Ordering::Relaxed;

/// Whether an open capture may forbid a call.
fn may_break_capture(thread: &Thread, call: Call) -> bool {
    match row(call).class {
        Class::Make(ResourceKind::Pooled) => false,
        // A framework that allocates during its own capture relaxes its thread's mode first.
        Class::Make(kind) => kind.role() == Role::Memory && driver::heeds_all_captures(),
        Class::Free(Role::Memory | Role::Module) | Class::Use(Work::Sync) => driver::heeds_all_captures(),
        Class::Use(Work::Launch | Work::Copy | Work::Record) => {
            races::target(thread, call).is_some_and(|target| target.stream.handle == 0)
        }
        _ => false,
    }
}

fn is_asked_before(thread: &Thread, call: Call, wanted: u32) -> bool {
    match row(call).class {
        class if class.is_lethal() || class == Class::SetFlags => wanted & (asks::HARM | asks::CONTEXTS) != 0,
        Class::Set if call.arg(0) == thread.stack.top() => false,
        Class::Set | Class::Create => wanted & (asks::DISPLACING | asks::CONTEXTS) != 0,
        Class::Retain | Class::Push | Class::Pop => wanted & asks::CONTEXTS != 0,
        _ => wanted & asks::CAPTURES != 0 && thread.session.captures.are_open() && may_break_capture(thread, call),
    }
}

/// Whether a call does work, as opposed to managing contexts or asking. One with no row may be a question.
fn is_repeatable(row: &Row) -> bool {
    match row.class {
        Class::Make(_) => true,
        Class::Use(work) => work != Work::Ask && !row.names.is_empty(),
        _ => false,
    }
}

/// The hash of what an answer about this call depends on, beside its call path and the thread's context.
fn circumstances(thread: &Thread, call: Call, invocation: &Invocation) -> u64 {
    let row = row(call);
    let mut hash = thread.session.changes.load(Relaxed);
    for (at, role) in row.handles() {
        // Which buffer a call takes has no bearing on its context, or on a capture.
        if role != Role::Memory {
            hash = mix(hash, invocation.args[at]);
        }
    }
    let device = argument(call, Arg::Device).map(|device| device as u32 as usize);
    if let Some(slot) = device.and_then(|device| thread.session.region.devices.get(device)) {
        for word in [slot.primary.load(Relaxed), slot.refcount.load(Relaxed), slot.flags.load(Relaxed)] {
            hash = mix(hash, word);
        }
    }
    mix(hash, argument(call, Arg::Flags).map_or(0, |flags| u64::from(flags as u32)))
}

/// A call as a question tells of it, with the hash of its circumstances. `refused` is the driver's result, or 0 if the
/// call has not been made.
fn describe(thread: &mut Thread, call: Call, refused: u32) -> (Invocation, u64) {
    let invocation = Invocation { source: call.at(thread.sites.of(call)), args: arguments(call, None) };
    (invocation, mix(circumstances(thread, call, &invocation), refused.into()))
}

fn ask_about_call(thread: &mut Thread, call: Call, refused: u32) -> (Source, Answer) {
    let _errno = Errno::keep();
    thread.check_top();
    let (invocation, detail) = describe(thread, call, refused);
    let source = invocation.source;
    let answer = ask(thread, source, detail, &|ticket| News::Asked { ticket, call: invocation, refused });
    (source, answer)
}

/// Has `make` make the call, unless ctxtop says otherwise.
#[cold]
pub fn before(thread: &mut Thread, call: Call, make: &mut dyn FnMut(&mut Thread) -> u32) -> u32 {
    if let Some(result) = lending::continue_run(thread, call, make) {
        return result;
    }
    if !is_asked_before(thread, call, thread.slot.asks.load(Relaxed)) {
        return make(thread);
    }
    let (source, answer) = ask_about_call(thread, call, 0);
    match answer.remedy {
        Some(Remedy::LeaveOut) if count(thread, source, answer) => remedies::leave_out(thread, call),
        Some(Remedy::OnlyPop) if count(thread, source, answer) => remedies::only_pop(thread, source),
        Some(Remedy::Relax) if count(thread, source, answer) => driver::in_relaxed_mode(|| make(thread)),
        _ => make(thread),
    }
}

/// Gives the result that the caller is to get for a call that has failed. It is 0 if the call has been made good.
#[cold]
pub fn after_failure(thread: &mut Thread, call: Call, result: u32) -> u32 {
    let is_about_context = result == wire::INVALID_CONTEXT || result == wire::INVALID_HANDLE;
    if thread.slot.asks.load(Relaxed) & asks::REFUSALS == 0 || !is_about_context || !is_repeatable(row(call)) {
        return result;
    }
    let (source, answer) = ask_about_call(thread, call, result);
    let again = match answer.remedy {
        Some(Remedy::Bind) if count(thread, source, answer) => remedies::bind(thread, call, source, answer.handle),
        Some(Remedy::Lend) if count(thread, source, answer) => lending::lend(thread, call, answer.handle),
        _ => return result,
    };
    if again == 0 {
        // The driver's reason was for the first attempt.
        thread.slot.driver_says.length.store(0, Relaxed);
    }
    again
}
