//! The questions that frameworks ask several times before every launch. Their slots lead here, where a success is
//! counted in a few instructions. Anything else goes on to the function's hook.

use crate::calls::Row;
use crate::platform::hook_code::{self, Call, Front};
use crate::platform::rarely;
use crate::session::EXIT_HAS_BEGUN;
use crate::thread::current;
use std::sync::atomic::Ordering::Relaxed;

struct Question {
    name: &'static str,
    /// Readers are shown that a thread is in such a one.
    may_wait: bool,
}

const QUESTIONS: [Question; 4] = [
    Question { name: "cuCtxGetCurrent", may_wait: false },
    Question { name: "cuCtxGetDevice", may_wait: false },
    Question { name: "cuCtxGetDevice_v2", may_wait: false },
    // It waits while a primary is made or reset.
    Question { name: "cuDevicePrimaryCtxGetState", may_wait: true },
];
static FRONTS: [Front; QUESTIONS.len()] =
    [Front::new(ask::<0>), Front::new(ask::<1>), Front::new(ask::<2>), Front::new(ask::<3>)];

pub fn front(row: &Row) -> Option<&'static Front> {
    Some(&FRONTS[QUESTIONS.iter().position(|question| question.name == row.names)?])
}

/// The failure that a question has had already. It comes as a fourth argument, which none of them has.
pub fn result_of(call: Call) -> Option<u32> {
    Some(call.arg(3) as u32).filter(|result| *result != 0)
}

#[unsafe(link_section = ".text.ctxtop_hooks")]
extern "C" fn ask<const WHICH: usize>(first: u64, second: u64, third: u64) -> u32 {
    let (front, mut result) = (&FRONTS[WHICH], 0);
    if hook_code::is_open()
        && !EXIT_HAS_BEGUN.load(Relaxed)
        && let Some(idle) = current::Idle::get()
        && let slot = idle.slot()
        && let calls = slot.calls.load(Relaxed).wrapping_add(1)
        && !calls.is_multiple_of(current::LEASE_CHECK_CALLS)
    {
        slot.calls.store(calls, Relaxed);
        let ask = || front.real()(first, second, third);
        result = if QUESTIONS[WHICH].may_wait { idle.shown_in(front.index(), ask) } else { ask() };
        if result == 0 {
            return 0;
        }
    }
    rarely();
    front.hook()(first, second, third, result.into())
}
