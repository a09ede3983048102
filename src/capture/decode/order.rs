//! Gives each call that frees or kills its place among the others.
//!
//! Such a call takes effect somewhere between its beginning and its end, and its result is known only at
//! the end. A free takes its place at its end, unless an event shows that it had already happened. A call
//! that can kill a context concerns every later event, so they wait for its result, but not for long.

use crate::event::{Code, Event, Handle, Name, Op, Role, Tid, What};
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// Later events wait this long for a call's result, or until there are this many.
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_WAITING: usize = 100_000;
/// More threads than this inside such calls can only come from a damaged region.
const MOST_OPEN: usize = 4096;

/// A call that has begun and not ended.
struct Open {
    sequence: u64,
    event: Event,
    /// Its place in the queue, once it has one.
    position: Option<usize>,
    /// For a free: the kill before which it has a place, if it ends before that one does.
    before: Option<u64>,
}

enum Slot {
    Ready(Event),
    Waiting { tid: Tid, since: Instant },
    Empty,
}

#[derive(Default)]
pub struct Sequencer {
    queue: VecDeque<Slot>,
    /// The position of the queue's front.
    released: usize,
    open: BTreeMap<Tid, Open>,
}

fn op_of(event: &Event) -> Option<&Op> {
    match &event.what {
        What::Call { op, .. } => Some(op),
        _ => None,
    }
}

fn is_free(event: &Event) -> bool {
    matches!(op_of(event), Some(Op::Free { .. }))
}

fn with_result(mut event: Event, code: Code) -> Event {
    if let What::Call { result, .. } = &mut event.what {
        *result = code;
    }
    event
}

/// Whether `later` was given the address that `open` is giving up.
fn reuses(later: &Op, open: &Op) -> bool {
    let (start, bytes) = match *later {
        Op::Make { kind, handle, bytes, .. } if kind.role() == Role::Memory => (handle, bytes.max(1)),
        Op::Make { handle, .. } | Op::Create { context: handle, .. } | Op::GreenCreate { green: handle, .. } => {
            (handle, 1)
        }
        _ => return false,
    };
    let given_up = match *open {
        Op::Free { handle, .. } | Op::GreenDestroy { green: handle } => handle,
        Op::Destroy { context } | Op::Detach { context } => context,
        _ => Handle::NULL,
    };
    !given_up.is_null() && given_up.0.wrapping_sub(start.0) < bytes
}

/// Whether `open` may be why `failed` failed.
fn may_explain(open: &Op, failed: &Op) -> bool {
    match open {
        Op::Free { role, handle, .. } => failed.handles().contains(&(*role, *handle)),
        _ => true,
    }
}

impl Sequencer {
    fn slot(&mut self, position: usize) -> Option<&mut Slot> {
        self.queue.get_mut(position.checked_sub(self.released)?)
    }

    pub fn is_open(&self, tid: Tid) -> bool {
        self.open.contains_key(&tid)
    }

    /// Adds an event that waits for nothing.
    pub fn push(&mut self, event: Event) {
        if let What::Call { op, result } = &event.what {
            for (tid, open) in &mut self.open {
                let Some(open_op) = op_of(&open.event) else { continue };
                let end = self.released + self.queue.len();
                if result.is_ok() && reuses(op, open_op) {
                    let done = Slot::Ready(with_result(open.event.clone(), Code::SUCCESS));
                    open.before = None;
                    match open.position.get_or_insert(end).checked_sub(self.released) {
                        Some(at) if at < self.queue.len() => self.queue[at] = done,
                        Some(_) => self.queue.push_back(done),
                        None => {}
                    }
                } else if !result.is_ok() && !op.is_ask() && open.position.is_none() && may_explain(open_op, op) {
                    open.position = Some(end);
                    self.queue.push_back(Slot::Waiting { tid: *tid, since: Instant::now() });
                }
            }
        }
        self.queue.push_back(Slot::Ready(event));
    }

    /// Takes a call that has begun. Its result is `NEVER_RETURNED` so far.
    pub fn begin(&mut self, sequence: u64, event: Event) {
        if self.open.len() >= MOST_OPEN {
            return;
        }
        let tid = event.tid;
        let mut position = None;
        if !is_free(&event) {
            // What an earlier free gives back was not lost with the context.
            for (tid, free) in &mut self.open {
                if free.position.is_none() && is_free(&free.event) {
                    free.position = Some(self.released + self.queue.len());
                    free.before = Some(sequence);
                    self.queue.push_back(Slot::Waiting { tid: *tid, since: Instant::now() });
                }
            }
            position = Some(self.released + self.queue.len());
            self.queue.push_back(Slot::Waiting { tid, since: Instant::now() });
        }
        self.open.insert(tid, Open { sequence, event, position, before: None });
    }

    pub fn end(&mut self, tid: Tid, sequence: u64, time: u64, result: Code) {
        if self.open.get(&tid).is_some_and(|open| open.sequence == sequence) {
            self.close(tid, Some(time), result);
        }
    }

    /// Gives the thread's open call the driver's reason for failing it.
    pub fn add_reason(&mut self, tid: Tid, driver_says: Name) {
        if let Some(Open { event: Event { origin: Some(origin), .. }, .. }) = self.open.get_mut(&tid) {
            *origin = origin.with_reason(driver_says);
        }
    }

    /// The thread has gone on, so a jump or an exception has left any call that it was inside.
    pub fn leave(&mut self, tid: Tid) {
        self.close(tid, None, Code::NEVER_RETURNED);
    }

    fn close(&mut self, tid: Tid, ended: Option<u64>, result: Code) {
        let Some(Open { sequence, mut event, position, .. }) = self.open.remove(&tid) else { return };
        self.give_up_places_before(sequence);
        event.span.ended = ended;
        let mut event = with_result(event, result);
        if let Some(slot) = position.and_then(|position| self.slot(position)) {
            *slot = Slot::Ready(event);
            return;
        }
        event.time = ended.unwrap_or(event.time);
        // If it had a place, it has gone out as a success.
        if position.is_some() && result.is_ok() {
            event = Event::new(event.pid, tid, event.time, What::Returned);
        }
        self.queue.push_back(Slot::Ready(event));
    }

    fn give_up_places_before(&mut self, kill: u64) {
        for free in self.open.values_mut() {
            if free.before == Some(kill)
                && let Some(position) = free.position.take()
            {
                free.before = None;
                self.queue[position - self.released] = Slot::Empty;
            }
        }
    }

    /// Drops the open calls whose end may be among lost records. Only a free's is in the detail ring.
    pub fn forget(&mut self, only_frees: bool) {
        let tids: Vec<Tid> = self.open.keys().copied().collect();
        for tid in tids {
            if only_frees && !is_free(&self.open[&tid].event) {
                continue;
            }
            let Some(open) = self.open.remove(&tid) else { continue };
            self.give_up_places_before(open.sequence);
            if let Some(slot @ Slot::Waiting { .. }) = open.position.and_then(|position| self.slot(position)) {
                *slot = Slot::Empty;
            }
        }
    }

    /// Hands out the events that wait for nothing.
    pub fn release(&mut self, out: &mut Vec<Event>) {
        while let Some(slot) = self.queue.front() {
            if matches!(slot, Slot::Waiting { since, .. } if since.elapsed() < PATIENCE && self.queue.len() < MOST_WAITING)
            {
                return;
            }
            self.released += 1;
            match self.queue.pop_front() {
                Some(Slot::Ready(event)) => out.push(event),
                Some(Slot::Waiting { tid, .. }) => {
                    if let Some(open) = self.open.get_mut(&tid) {
                        open.position = None;
                        open.before = None;
                    }
                }
                _ => {}
            }
        }
    }

    /// If the process is `dead`, the calls that had begun never returned. Otherwise they are left out.
    pub fn finish(mut self, dead: bool, out: &mut Vec<Event>) {
        while dead && let Some(tid) = self.open.keys().next().copied() {
            self.leave(tid);
        }
        self.forget(false);
        self.release(out);
    }
}

#[cfg(test)]
#[path = "order_tests.rs"]
mod tests;
