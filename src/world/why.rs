//! The rules in words: what a call is about to do, or why it cannot.

use super::rules::Reason;
use super::{Context, ContextId, Entry, KilledBy, Process};
use crate::event::{CaptureMode, Handle, Op, Ordinal, Role, Tid, Work};
use crate::text;

pub fn context_name(process: &Process, handle: Handle) -> String {
    match process.context_at(handle) {
        Some(context) => context.name(),
        None if handle.is_null() => "none".to_owned(),
        None => format!("{:#x}", handle.0),
    }
}

fn name_of(process: &Process, id: ContextId) -> String {
    process.contexts.get(&id).map_or("a forgotten context".to_owned(), Context::name)
}

/// "was reset by numba's cuDevicePrimaryCtxReset_v2 at a.py:10".
pub fn fate(context: &Context) -> String {
    let Some(death) = &context.death else { return "is alive".to_owned() };
    let Some(by) = &death.by else { return "died by a call that was not seen".to_owned() };
    match death.how {
        KilledBy::Reset => format!("was reset by {}", by.cite()),
        KilledBy::Destroy => format!("was destroyed by {}", by.cite()),
        KilledBy::LastRelease => format!("lost its last reference to {}", by.cite()),
    }
}

fn death_of(process: &Process, id: Option<ContextId>) -> String {
    match id.and_then(|id| process.contexts.get(&id)) {
        Some(context) => format!("{} {}", context.name(), fate(context)),
        None => "its context is dead".to_owned(),
    }
}

pub fn failure(process: &Process, reason: &Reason) -> String {
    match reason {
        Reason::Forked(fork) => {
            format!("This process comes from {}, after CUDA had started. CUDA does not survive a fork.", fork.cite())
        }
        Reason::ShutDown => "The process is exiting, and CUDA's own exit handler has already run.".to_owned(),
        Reason::Poisoned(first) => format!(
            "A kernel faulted, as {} first reported. That poisons every context of the process, even across a reset.",
            first.cite()
        ),
        Reason::NoSuchDevice(device) => format!("There is no GPU {device}."),
        Reason::EmptyStack(None) => "No context has been made current on this thread: its stack is empty.".to_owned(),
        Reason::EmptyStack(Some(last)) => format!("This thread's stack is empty since {}.", last.by.cite()),
        Reason::DeadContext(id) => format!("{}.", death_of(process, Some(*id))),
        Reason::Lost(resource) => {
            format!(
                "The {} died with its own context, whichever is current now: {}.",
                resource.name(),
                death_of(process, resource.context)
            )
        }
        Reason::Freed(resource) => {
            let by = resource.freed.as_ref().map_or_else(String::new, |by| format!(" by {}", by.cite()));
            format!("The {} was already freed{by}.", resource.name())
        }
        Reason::Elsewhere { resource, here } => {
            let home = resource.context.map_or_else(String::new, |id| name_of(process, id));
            format!(
                "The {} works only in its own context, {home}, but this call works in {}.",
                resource.name(),
                name_of(process, *here)
            )
        }
        Reason::NotCurrent { context, here } => {
            format!("This call needs {} to be current, but {} is.", name_of(process, *context), name_of(process, *here))
        }
        Reason::NoReference(device) => match process.primaries.get(device).and_then(|p| p.last_release.as_ref()) {
            Some(last) => format!("The refcount is 0 since {}.", last.cite()),
            None => "The refcount is 0: nobody has acquired the primary.".to_owned(),
        },
        Reason::Null(Role::Context) => "That is no context.".to_owned(),
        Reason::Null(_) => {
            "The handle stands for nothing: the call that should have made it failed, or never ran.".to_owned()
        }
        Reason::ZeroSize => "The driver does not allocate 0 bytes.".to_owned(),
        Reason::TooLarge => "The device does not have that much memory left.".to_owned(),
        Reason::Registered(earlier) => format!("That host memory is already pinned, by {}.", earlier.made.cite()),
        Reason::Capture(refusal) => refusal.words(),
        Reason::Capturing(began) => format!("A capture is going on in that context, since {}.", began.cite()),
        Reason::DestroyPrimary => "The primary context cannot be destroyed, only released or reset.".to_owned(),
    }
}

/// "torch (2 MiB) and cupy (1 KiB, 2 modules)".
pub fn holdings(context: &Context) -> String {
    text::list(context.holdings.by_owner.iter().map(|(owner, holding)| format!("{owner} ({})", holding.describe())))
}

fn losses(context: Option<&Context>) -> String {
    match context {
        Some(context) if context.is_alive() && !context.holdings.by_owner.is_empty() => {
            format!(" Lost with it: what {} had.", holdings(context))
        }
        _ => String::new(),
    }
}

fn release(process: &Process, device: Ordinal) -> String {
    match process.refcount(device) {
        Some(0) => "The legacy release succeeds even with no reference left.".to_owned(),
        Some(1) if process.is_active(device) => {
            format!(
                "That was the last reference, so the primary dies, even where it is current.{}",
                losses(process.primary_context(device))
            )
        }
        Some(count) => format!(
            "The refcount goes from {count} to {}. The driver does not check whose reference it was.",
            count - 1
        ),
        None => "One reference fewer.".to_owned(),
    }
}

fn retain(process: &Process, device: Ordinal) -> &'static str {
    match process.primary_context(device) {
        Some(context) if context.is_alive() => "One more reference to the shared primary. No stack changes.",
        Some(_) => "A new, empty generation of the primary comes to life under the same handle. No stack changes.",
        None => "The first reference brings the primary context to life. It is not made current.",
    }
}

fn destroy(process: &Process, tid: Tid, context: Handle) -> String {
    let stacks = match process.top(tid) {
        Some(top) if top.handle == context => "It is popped here, but stays on any other stack, dead.",
        _ => "It stays on any stack that has it, dead.",
    };
    format!("{} dies. {stacks}{}", context_name(process, context), losses(process.context_at(context)))
}

fn set(process: &Process, tid: Tid, context: Handle) -> String {
    let name = context_name(process, context);
    let Some(top) = process.top(tid) else { return format!("The stack was empty, so {name} is pushed.") };
    if top.handle == context {
        return format!("{name} stays current.");
    }
    let whose = match top.placer() {
        Some(by) => format!(", which {} had made current", by.owner()),
        None => String::new(),
    };
    let replaced = context_name(process, top.handle);
    format!("A set replaces the top: {name} takes the place of {replaced}{whose}. No pop brings it back.")
}

fn pop(process: &Process, tid: Tid) -> String {
    let name = |entry: &Entry| context_name(process, entry.handle);
    match process.threads.get(&tid).map(|thread| &thread.stack[..]) {
        Some([.., below, top]) => format!("{} leaves the stack, and {} is current again.", name(top), name(below)),
        Some([top]) => format!("{} leaves the stack, which is now empty. Popping frees nothing.", name(top)),
        _ => "The stack was empty already.".to_owned(),
    }
}

/// What `op` does when it succeeds, given the state before it.
pub fn effect(process: &Process, tid: Tid, op: &Op) -> String {
    let top = process.top(tid).map(|top| context_name(process, top.handle));
    let here = top.clone().unwrap_or("no context".to_owned());
    let stream = op.stream();
    match *op {
        Op::Init => "CUDA starts, and registers its own exit handler.".to_owned(),
        Op::Retain { device, .. } => retain(process, device).to_owned(),
        Op::Release { device, .. } => release(process, device),
        Op::Reset { device, legacy } => {
            let rest = if legacy {
                "The legacy call also drops one reference."
            } else {
                "The refcount and the stacks stay as they are."
            };
            format!("A reset kills the primary for every owner. {rest}{}", losses(process.primary_context(device)))
        }
        Op::Flags { .. } => {
            "The primary has one set of flags, so this changes how every owner waits for the GPU.".to_owned()
        }
        Op::Create { .. } => match top {
            Some(top) => format!("A new context is pushed, and buries {top}."),
            None => "A new context is made and pushed.".to_owned(),
        },
        Op::Destroy { context } | Op::Detach { context } => destroy(process, tid, context),
        Op::Push { context } | Op::Set { context }
            if process.context_at(context).is_some_and(|found| !found.is_alive()) =>
        {
            format!(
                "{} becomes current although it is dead. The driver complains only when it is used.",
                context_name(process, context)
            )
        }
        Op::Push { context } => match top {
            Some(top) if process.top(tid).is_some_and(|entry| entry.handle == context) => {
                format!("{top} was current already, and is now on the stack twice.")
            }
            Some(top) => format!(
                "{} is current on this thread, and {top} waits beneath it for the pop.",
                context_name(process, context)
            ),
            None => format!("{} is current, on this thread only.", context_name(process, context)),
        },
        Op::Set { context } if !context.is_null() => set(process, tid, context),
        Op::Pop | Op::Set { .. } => pop(process, tid),
        Op::Make { kind, .. } if kind.is_part() => String::new(),
        Op::Make { kind, .. } => {
            format!("The {} belongs to {here}, because that is current, and dies with it.", kind.noun())
        }
        Op::Free { .. } => "It is given back to the driver.".to_owned(),
        Op::Use { work: Work::Launch, .. } if process.captures.of(tid, stream).is_some() => {
            "The stream is being captured, so the kernel goes into the graph and does not run.".to_owned()
        }
        Op::Use { work: Work::Launch, .. } if !process.captures.open.is_empty() => {
            "This stream is in no capture, so the kernel runs now, and no graph has it.".to_owned()
        }
        Op::Use { work: Work::Record, .. } => "The event now stands for all that is on its stream so far.".to_owned(),
        Op::Use { work: Work::Wait, .. } => {
            "What is queued next waits for the event. If that is from a capture, this stream is now in it too."
                .to_owned()
        }
        Op::Use { work: Work::Sync, ref args } if !args.is_empty() => "It waits for that work alone.".to_owned(),
        Op::BeginCapture { mode, .. } => {
            let whom = match mode {
                CaptureMode::Global => "No thread may allocate, free or sync",
                CaptureMode::Local => "This thread may not allocate, free or sync",
                CaptureMode::Relaxed => "Nobody may sync this stream or its context",
            };
            format!(
                "From now on, work on {} is written into a graph instead of run. {whom} until the capture ends.",
                process.name_of_stream(stream)
            )
        }
        Op::EndCapture { .. } => "The graph is complete, and its streams run their work again.".to_owned(),
        Op::Use { work: Work::Launch, .. } => "The kernel is in its own context, so it runs.".to_owned(),
        Op::Use { work: Work::Copy, .. } => "The buffer is alive, and any live context may use it.".to_owned(),
        Op::Use { .. } => format!("{here} is current and alive."),
        Op::Fork { .. } if process.start.uses_cuda => {
            "The child gets a copy of the memory, but no working CUDA.".to_owned()
        }
        Op::Fork { .. } => "CUDA has not started, so the child can start its own.".to_owned(),
        Op::Export { .. } | Op::Attach | Op::GreenCreate { .. } | Op::GreenAlias { .. } | Op::GreenDestroy { .. } => {
            String::new()
        }
    }
}
