//! One question and its answer, and the answers that a thread remembers so that a loop need not ask each time.

use crate::hash::{self, Map, mix};
use crate::platform::process;
use crate::platform::threads::{self, Uninterrupted};
use crate::thread::Thread;
use crate::thread::current::on_own_time;
use crate::wire::{Answer, News, Source, Ticket};
use std::sync::atomic::Ordering::{Relaxed, Release};

const MOST_REMEMBERED: usize = 4096;
const MILLISECOND: u64 = 1_000_000;
/// A question is repeated this often, since its record may have been overwritten before it was read.
const REPEAT_AFTER: u64 = 1000 * MILLISECOND;
/// After this many looks at its slot, a thread is taken to wait for a person, and looks less often.
const EAGER_LOOKS: u32 = 400;

/// Each answer with the time until which it holds.
#[derive(Default)]
pub struct Answers(Map<u64, (Answer, u64)>);

/// Whether a ctxtop still wants this thread's questions. A forked child has left its parent's session.
fn is_heard(thread: &Thread) -> bool {
    let session = thread.session;
    session.is_current()
        && thread.slot.asks.load(Relaxed) != 0
        && process::now() < session.region.header.answer_lease.load(Relaxed)
}

/// None if there is no answer yet after a while. Signals are handled meanwhile, as they would be during a slow call.
fn await_answer(thread: &Thread, question: u64) -> Option<Answer> {
    let until = process::now() + REPEAT_AFTER;
    let mut looks = 0u32;
    loop {
        let is_heard = is_heard(thread);
        if let Some(answer) = thread.slot.answer.load(question) {
            return Some(answer);
        }
        if !is_heard {
            return Some(Answer::default());
        }
        if process::now() > until {
            return None;
        }
        looks = looks.saturating_add(1);
        if looks < EAGER_LOOKS {
            threads::give_way(looks);
        } else {
            threads::sleep(2 * MILLISECOND);
        }
    }
}

fn key(thread: &Thread, source: Source, detail: u64) -> u64 {
    thread.key_of_hook(source.hook, mix(mix(source.site.pack(), detail), thread.slot.asks.load(Relaxed).into()))
}

/// The answer that `ask` would give without asking.
pub fn remembered(thread: &Thread, source: Source, detail: u64) -> Option<Answer> {
    let &(answer, until) = thread.answers.0.get(&key(thread, source, detail))?;
    (process::now() < until).then_some(answer)
}

pub fn remember(thread: &mut Thread, source: Source, detail: u64, answer: Answer) {
    if answer.milliseconds > 0 {
        let _guard = Uninterrupted::begin();
        let key = key(thread, source, detail);
        let until = process::now() + u64::from(answer.milliseconds) * MILLISECOND;
        hash::cache(&mut thread.answers.0, MOST_REMEMBERED, key, (answer, until));
    }
}

/// Gives the answer about a call from `source`. `detail` is the hash of all else that the answer depends on.
pub fn ask<'a>(thread: &mut Thread, source: Source, detail: u64, question: &dyn Fn(Ticket) -> News<'a>) -> Answer {
    if let Some(answer) = remembered(thread, source, detail) {
        return answer;
    }
    if !is_heard(thread) {
        return Answer::default();
    }
    let region = thread.session.region;
    // A thread with no slot in the region could not be answered.
    let Some(slot) = region.threads.element_offset(thread.slot) else { return Answer::default() };
    let number = region.header.questions.fetch_add(1, Relaxed) + 1;
    thread.slot.asked.store(number, Release);
    let answer = loop {
        thread.note(question(Ticket { slot: slot as u32, number }));
        if let Some(answer) = on_own_time(thread.slot, || await_answer(thread, number)) {
            break answer;
        }
    };
    if !thread.session.is_current() {
        return Answer::default();
    }
    thread.note(News::WentOn);
    remember(thread, source, detail, answer);
    answer
}
