//! The reader's side of a thread's questions. A process has one answerer at a time, and other readers only look on.

use super::poller::Request;
use super::region::View;
use crate::event::Pid;
use crate::event::wire::{ANSWER_LEASE, Answer, Ticket};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc::Sender;

/// Reaches the threads of every process in a capture. Once that has ended, they go on by themselves.
pub struct Answerer(pub(super) Sender<Request>);

impl Answerer {
    /// `asks` has bits of `wire::asks`.
    pub fn ask_about(&self, asks: u32) {
        let _ = self.0.send(Request::AskAbout(asks));
    }

    pub fn answer(&self, pid: Pid, ticket: Ticket, answer: Answer) {
        let _ = self.0.send(Request::Answer(pid, ticket, answer));
    }
}

pub fn is_ours(view: &View) -> bool {
    view.region().header.answerer.load(Relaxed) == u64::from(std::process::id())
}

pub fn is_anothers(view: &View) -> bool {
    let header = &view.region().header;
    header.answerer.load(Relaxed) != 0 && !is_ours(view) && super::now() < header.answer_lease.load(Relaxed)
}

/// Tells a process's threads what to ask about, and that we are still there. With no bits, it lets them go.
pub fn keep_listening(view: &View, asks: u32) {
    let region = view.region();
    let header = &region.header;
    if is_anothers(view) || asks == 0 && !is_ours(view) {
        return;
    }
    header.answerer.store(if asks == 0 { 0 } else { std::process::id().into() }, Relaxed);
    header.answer_lease.store(super::now() + ANSWER_LEASE, Relaxed);
    header.asks.store(asks.into(), Relaxed);
    // A write to a slot would take its memory from the thread, so it is made only for a change.
    for slot in region.used_threads().iter().filter(|slot| slot.asks.load(Relaxed) != asks) {
        slot.asks.store(asks, Relaxed);
    }
}

/// An answer that comes after its thread has gone on is dropped.
pub fn deliver(view: &View, ticket: Ticket, answer: Answer) {
    if let Some(slot) = view.region().threads.get(ticket.slot as usize)
        && slot.asked.load(Acquire) == ticket.number
    {
        slot.answer.store(ticket.number, answer);
    }
}
