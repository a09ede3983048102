//! Gives each function its handler. Names are looked at once, here, so that a call runs only its own code.

use crate::hooks::Call;
use crate::thread::{self, Thread};
use crate::wire::{ARGS, Class, base_name};
use crate::{calls, contexts, exit, stack, sys};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

/// The most arguments that a short function takes.
const SHORT: usize = 3;

pub struct Handler {
    pub function: extern "C" fn(Call) -> u32,
    pub short: bool,
}

macro_rules! handler {
    ($arguments:expr, $body:expr) => {{
        extern "C" fn function(call: Call) -> u32 {
            enclose(call, $arguments, $body)
        }
        Handler { function, short: $arguments == SHORT }
    }};
}

pub fn handler(name: &str, class: Class) -> Handler {
    match (class, base_name(name)) {
        // Frameworks ask these before every launch.
        (_, "cuCtxGetCurrent" | "cuCtxGetDevice" | "cuDevicePrimaryCtxGetState") => {
            handler!(SHORT, |thread, call| calls::plain(thread, call, call.forward_short()))
        }
        (Class::Plain | Class::Ask | Class::Init | Class::Runtime, _) => {
            handler!(ARGS, |thread, call| calls::plain(thread, call, call.forward()))
        }
        (Class::Push, _) => handler!(SHORT, stack::push),
        (Class::Pop, _) => handler!(SHORT, stack::pop),
        (Class::Set, _) => handler!(SHORT, stack::set),
        (Class::Launch, "cuGraphLaunch") => {
            handler!(ARGS, |thread, call| calls::launch(thread, call, || (call.arg(0), call.arg(1))))
        }
        (Class::Launch, "cuLaunchKernelEx") => handler!(ARGS, calls::launch_configured),
        (Class::Launch, _) => handler!(ARGS, |thread, call| calls::launch(thread, call, || (call.arg(0), call.arg(8)))),
        (Class::Copy | Class::Sync, _) => handler!(ARGS, calls::work),
        (Class::Make | Class::Lookup, _) => handler!(ARGS, calls::make),
        (Class::Free, _) => handler!(ARGS, calls::free),
        _ => handler!(ARGS, |thread, call| contexts::change(thread, call, call.class())),
    }
}

/// Counts the call, and marks the thread as inside it while `body` runs.
#[inline(always)]
fn enclose(call: Call, arguments: usize, body: impl FnOnce(&mut Thread, Call) -> u32) -> u32 {
    if exit::has_begun()
        && let Some(result) = exit::intercept(call)
    {
        return result;
    }
    let Some(thread) = thread::current() else { return call.forward() };
    let slot = thread.slot;
    slot.inside.store(u32::from(call.index()) + 1, Relaxed);
    compiler_fence(SeqCst);
    let calls = slot.calls.load(Relaxed).wrapping_add(1);
    slot.calls.store(calls, Relaxed);
    if calls.is_multiple_of(256) {
        thread.session.check_lease();
        thread::take_shortcut();
    }
    if thread.session.epoch.load(Relaxed) != 0 {
        sys::rarely();
        (0..arguments).for_each(|at| slot.args[at].store(call.arg(at), Relaxed));
    }
    let result = body(thread, call);
    compiler_fence(SeqCst);
    slot.inside.store(0, Relaxed);
    result
}
