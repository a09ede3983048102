//! The questions that frameworks ask several times before every launch. Their slots lead here, where a success is
//! counted in a few instructions. Anything else goes on to the function's hook.

use crate::calls::Row;
use crate::platform::hook_code::{self, Call, Front};
use crate::platform::rarely;
use crate::session::EXIT_HAS_BEGUN;
use crate::thread::current;
use std::sync::atomic::Ordering::Relaxed;

const NAMES: [&str; 3] = ["cuCtxGetCurrent", "cuCtxGetDevice", "cuCtxGetDevice_v2"];
static FRONTS: [Front; 3] = [Front::new(ask::<0>), Front::new(ask::<1>), Front::new(ask::<2>)];

pub fn front(row: &Row) -> Option<&'static Front> {
    Some(&FRONTS[NAMES.iter().position(|name| *name == row.names)?])
}

/// The failure that a question has had already. It comes as a third argument, which none of them has.
pub fn result_of(call: Call) -> Option<u32> {
    Some(call.arg(2) as u32).filter(|result| *result != 0)
}

extern "C" fn ask<const WHICH: usize>(first: u64, second: u64) -> u32 {
    let (front, mut result) = (&FRONTS[WHICH], 0);
    if hook_code::is_open()
        && !EXIT_HAS_BEGUN.load(Relaxed)
        && let Some(slot) = current::idle_slot()
        && let calls = slot.calls.load(Relaxed).wrapping_add(1)
        && !calls.is_multiple_of(current::LEASE_CHECK_CALLS)
    {
        slot.calls.store(calls, Relaxed);
        result = front.real()(first, second, 0);
        if result == 0 {
            return 0;
        }
    }
    rarely();
    front.hook()(first, second, result.into())
}
