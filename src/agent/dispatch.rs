//! Gives each function its handler. Its row is looked at once, here, so that a call runs only its own code.

use crate::calls::{Arg, Class, Order, Reach, Role, Row, Work};
use crate::platform::hook_code::{Call, Handler, SHORT};
use crate::platform::rarely;
use crate::record::{self, captures, contexts, launches, order, resources, stack, work};
use crate::session::EXIT_HAS_BEGUN;
use crate::thread::{Thread, current};
use crate::{exit, hooks, questions, stubs};
use std::sync::atomic::Ordering::Relaxed;

const EVENT: Arg = Arg::Takes(Role::Event);

macro_rules! handler {
    ($(#[$attribute:meta])? $short:literal, $body:expr) => {{
        $(#[$attribute])?
        extern "C" fn function(call: Call) -> u32 {
            enclose(call, $short, $body)
        }
        Handler::new(function)
    }};
}

/// A handler that lies beside the code that leads to it.
macro_rules! frequent {
    ($body:expr) => {
        handler!(
            #[unsafe(link_section = ".text.ctxtop_hooks")]
            false,
            $body
        )
    };
}

/// A handler that is told where the call has its stream and one more argument, either of which may be destroyed.
macro_rules! on_stream {
    ($row:expr, $subject:expr, $body:expr) => {
        with_positions(
            $row,
            $subject,
            handler!(false, |thread, call| {
                captures::notice(thread, call, call.chosen(order::STREAM));
                $body(thread, call)
            }),
        )
    };
}

#[inline(always)]
fn counted(thread: &mut Thread, call: Call) -> u32 {
    work::plain(thread, call, Call::forward)
}

pub fn handler(row: &'static Row) -> Handler {
    let is_short = row.integer_args().is_some_and(|count| count <= SHORT);
    let is_on_stream = row.args.iter().any(|arg| matches!(arg, Arg::Takes(Role::Stream | Role::Event)));
    match row.class {
        _ if row.effect.is_some() => handler!(false, resources::move_memory),
        Class::Init => handler!(true, work::init),
        Class::Push => handler!(true, stack::push),
        Class::Pop => handler!(true, stack::pop),
        Class::Set => handler!(true, stack::set),
        Class::BeginCapture => on_stream!(row, EVENT, captures::begin),
        Class::EndCapture => on_stream!(row, EVENT, captures::end),
        Class::Export => handler!(false, |thread, call| work::make_recorded(thread, call, Call::forward)),
        Class::Use(Work::Launch) => launch_handler(row),
        Class::Use(Work::Copy) if row.order == Some(Order::ShowsFinished) => {
            on_stream!(row, Arg::Bytes, order::blocking_copy)
        }
        Class::Use(Work::Copy) if row.order == Some(Order::ShowsFinishedWithHost) => {
            on_stream!(row, Arg::Bytes, order::copy_in_any_direction)
        }
        Class::Use(Work::Copy) => on_stream!(row, Arg::Bytes, order::copy),
        Class::Use(Work::Sync) => match row.reach() {
            Reach::Context => on_stream!(row, Arg::Takes(Role::Context), order::sync_context),
            _ => on_stream!(row, EVENT, order::sync),
        },
        Class::Use(Work::Record) => on_stream!(row, EVENT, order::record_event),
        Class::Use(Work::Wait) => on_stream!(row, EVENT, order::wait_for_event),
        _ if row.order == Some(Order::ShowsFinished) => on_stream!(row, EVENT, order::query),
        _ if row.order == Some(Order::QueuesHostFunction) => on_stream!(row, EVENT, order::host_function),
        _ if row.order == Some(Order::Queues) => on_stream!(row, EVENT, order::other_work),
        _ if row.order == Some(Order::MayBlock) => handler!(false, order::may_block),
        Class::Use(Work::Ask) if questions::front(row).is_some() => {
            Handler { front: questions::front(row), ..Handler::new(ask) }
        }
        Class::Use(Work::Ask | Work::Other) if is_on_stream => on_stream!(row, EVENT, counted),
        Class::Use(Work::Ask | Work::Other) if is_short => {
            handler!(true, |thread, call| work::plain(thread, call, Call::forward_short))
        }
        Class::Use(Work::Ask | Work::Other) => frequent!(counted),
        Class::Make(_) if is_on_stream => on_stream!(row, EVENT, resources::make),
        Class::Make(kind) if kind.is_part() && row.position(Arg::Made) == Some(0) => frequent!(resources::look_up),
        Class::Make(_) => handler!(false, resources::make),
        Class::Free(_) => handler!(false, resources::free),
        Class::Retain | Class::Create => handler!(false, make_context),
        Class::Release { .. }
        | Class::Reset { .. }
        | Class::SetFlags
        | Class::Destroy
        | Class::Attach
        | Class::Detach
        | Class::GreenCreate
        | Class::GreenAlias
        | Class::GreenDestroy => handler!(false, contexts::change),
    }
}

fn with_positions(row: &'static Row, subject: Arg, mut handler: Handler) -> Handler {
    let position = |arg| row.position(arg).map_or(Handler::NOWHERE, |at| at as u8);
    handler.positions[order::STREAM] = position(Arg::Takes(Role::Stream));
    handler.positions[order::SUBJECT] = position(subject);
    handler
}

fn launch_handler(row: &'static Row) -> Handler {
    let kernel = if row.args.contains(&Arg::Graph) { Arg::Graph } else { Arg::Takes(Role::Function) };
    let launch = frequent!(|thread, call| {
        // SAFETY: the offset is set only where the row has a structure with the stream there.
        unsafe { launches::launch(thread, call) }
    });
    let mut handler = with_positions(row, kernel, launch);
    if let Some((pointer, structure)) = row.structure()
        && let Some(stream) = structure.fields.iter().find(|field| field.role == Role::Stream)
    {
        (handler.positions[order::STREAM], handler.offset) = (pointer as u8, stream.offset as u16);
    }
    handler
}

fn make_context(thread: &mut Thread, call: Call) -> u32 {
    let result = contexts::change(thread, call);
    if result == 0 {
        exit::watch_main_thread(thread.tid);
    }
    result
}

/// What a hook does for a question that `questions` has passed on.
extern "C" fn ask(call: Call) -> u32 {
    match questions::result_of(call) {
        Some(result) => {
            current::enter(call).map_or(result, |mut entered| record::failed(entered.thread(), call, result))
        }
        None => enclose(call, true, |thread, call| work::plain(thread, call, Call::forward_short)),
    }
}

#[cold]
fn is_shut_down() -> bool {
    // SAFETY: the driver's stub has just called us.
    unsafe { stubs::is_shut_down() }
}

/// Counts the call, and lends `body` the thread's state.
#[inline(always)]
fn enclose(call: Call, short: bool, body: impl FnOnce(&mut Thread, Call) -> u32) -> u32 {
    if EXIT_HAS_BEGUN.load(Relaxed) && is_shut_down() {
        return exit::refuse(call);
    }
    let Some(mut entered) = current::enter(call) else {
        return if short { call.forward_short() } else { call.forward() };
    };
    let (slot, session) = (entered.thread().slot, entered.thread().session);
    let calls = slot.calls.load(Relaxed).wrapping_add(1);
    slot.calls.store(calls, Relaxed);
    if calls.is_multiple_of(current::LEASE_CHECK_CALLS) {
        session.check_lease();
        entered.take_shortcut();
    }
    // Once something has died the driver may crash on a stale handle, so readers are shown the arguments.
    if session.epoch.load(Relaxed) != 0 {
        rarely();
        let count = if short { SHORT } else { hooks::row(call.hook()).args.len() };
        for (at, cell) in slot.args.iter().enumerate() {
            cell.store(if at < count { call.arg(at) } else { 0 }, Relaxed);
        }
    }
    body(entered.thread(), call)
}
