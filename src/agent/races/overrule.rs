//! `--overrule stream-race`: asks whether work would race, and adds the wait that is missing.

use super::steps::Target;
use super::{Races, lock, tell};
use crate::hash::{Map, mix};
use crate::own_calls::{AWAIT_EVENT, END_EVENT, EVENT_WITHOUT_TIMING, MAKE_EVENT, RECORD_EVENT, out};
use crate::platform::hook_code::Call;
use crate::thread::Thread;
use crate::wire::{Access, Answer, News, OnStream, Point, Remedy, Source, Step, asks};
use crate::{asking, hooks};
use std::sync::atomic::Ordering::Relaxed;

/// One piece of work is made to wait for at most this many streams.
const MOST_WAITS: u64 = 8;
/// A question has no more accesses than this, so that it fits its ring many times over.
const MOST_ACCESSES: usize = 1024;

/// Work that was in order is taken to be so for this many milliseconds, whenever exactly the same calls lead up to it.
const IN_ORDER_FOR: u32 = 100;

/// By a stream's place, where its latest work lies.
#[derive(Default)]
pub struct LatestWork(Map<u8, Point>);

pub fn is_wanted(thread: &Thread) -> bool {
    thread.slot.asks.load(Relaxed) & asks::RACES != 0
}

/// Notes that work has been queued.
pub fn note_work(thread: &Thread, races: &Races, target: Target) {
    if is_wanted(thread)
        && let Some(mut state) = lock(thread.session, &races.state)
    {
        state.latest_work.0.insert(target.place, Point { stream: target.place, tick: thread.session.streams.tick() });
    }
}

/// Notes a call that may have ordered work.
pub fn note_step(thread: &Thread, call: Call, races: &Races) {
    if is_wanted(thread)
        && let Some(mut state) = lock(thread.session, &races.state)
    {
        let arguments = 0..hooks::row(call.hook()).args.len();
        state.history.add(arguments.fold(call.hook().into(), |hash, at| mix(hash, call.arg(at))));
    }
}

/// Notes work that is about to be queued, and returns the hash of what has led up to it.
fn end_turn(thread: &Thread, races: &Races, source: Source, stream: OnStream, accesses: &[Access]) -> Option<u64> {
    let mut work = mix(stream.handle, stream.context);
    for access in accesses {
        work = mix(
            mix(work, access.address),
            access.extent.map_or(0, |extent| extent.bytes) << 1 | u64::from(access.writes),
        );
    }
    let mut state = lock(thread.session, &races.state)?;
    state.history.add(work);
    Some(state.history.end_turn(mix(source.site.pack(), stream.handle)))
}

fn is_another_stream_busy(thread: &Thread, races: &Races, target: Target) -> bool {
    let Some(mut state) = lock(thread.session, &races.state) else { return false };
    state.latest_work.0.retain(|_, point| !thread.session.streams.has_finished(*point));
    state.latest_work.0.keys().any(|place| *place != target.place)
}

fn add_wait(thread: &Thread, stream: OnStream, earlier: u64) -> bool {
    let mut event = 0u64;
    // SAFETY: the event is ours. The program is about to use one stream, and ctxtop has seen that the other is alive.
    let has_waited = unsafe {
        if MAKE_EVENT.call([out(&mut event), EVENT_WITHOUT_TIMING]) != 0 {
            return false;
        }
        RECORD_EVENT.call([event, earlier]) == 0 && AWAIT_EVENT.call([stream.handle, event, 0]) == 0
    };
    if has_waited {
        let record = Step::Record { stream: OnStream { handle: earlier, ..stream }, event };
        tell(thread.session, thread.tid, News::Step { step: record });
        tell(thread.session, thread.tid, News::Step { step: Step::Wait { stream, event } });
    }
    // SAFETY: a wait that has been queued outlives its event.
    unsafe { END_EVENT.call([event]) };
    has_waited
}

/// Runs before work with these accesses is queued, or after it if all earlier work was waited for to measure it.
pub fn prevent_races(thread: &mut Thread, call: Call, races: &Races, target: Target, accesses: &[Access]) {
    if accesses.is_empty() || thread.session.captures.are_open() {
        return;
    }
    let source = call.at(thread.sites.of_work(call));
    let stream = target.stream;
    let Some(lead_up) = end_turn(thread, races, source, stream, accesses) else { return };
    if !is_another_stream_busy(thread, races, target) || asking::remembered(thread, source, lead_up).is_some() {
        return;
    }
    let accesses = &accesses[..accesses.len().min(MOST_ACCESSES)];
    for round in 0..MOST_WAITS {
        let detail = mix(mix(stream.handle, thread.session.changes.load(Relaxed)), round);
        let question = |ticket| News::AskedOfWork { ticket, source, stream, accesses: accesses.into() };
        let answer = asking::ask(thread, source, detail, &question);
        if round == 0 && answer.remedy.is_none() {
            asking::remember(thread, source, lead_up, Answer { milliseconds: IN_ORDER_FOR, ..answer });
        }
        let is_to_wait = answer.remedy == Some(Remedy::Wait) && asking::count(thread, source, answer);
        // An answer that lasts is for the last stream that is in the way.
        if !is_to_wait || !add_wait(thread, stream, answer.handle) || answer.milliseconds > 0 {
            return;
        }
    }
}
