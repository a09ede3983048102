//! Launches. Between two of them the processor's caches go cold, so what one costs is the code and the data that it
//! touches. All sorts share one path, on which a launch that has been made before finds what it needs in one entry.

use super::captures::notice;
use super::failure::failed;
use super::order::{STREAM, SUBJECT, find_stream, queued, show_line};
use super::work::first_use;
use crate::hash::mix;
use crate::platform::hook_code::Call;
use crate::platform::{PAGE, memory};
use crate::streams::{LAUNCHES, Places};
use crate::thread::{Frequent, Repeat, Thread};
use crate::wire::Site;
use std::sync::atomic::Ordering::Relaxed;

/// # Safety
/// If `Call::offset` is not 0, the chosen argument points to a structure with the stream there whenever the call succeeds.
#[inline(always)]
pub unsafe fn launch(thread: &mut Thread, call: Call) -> u32 {
    let mut stream = call.chosen(STREAM);
    if call.offset() != 0 {
        let place = stream.wrapping_add(call.offset());
        // SAFETY: as the caller promises, or else it lies in the callers' own frames.
        unsafe {
            if (place as usize).wrapping_sub(call.depth()) >= PAGE {
                return with_distant_stream(thread, call, place);
            }
            stream = (place as *const u64).read_unaligned();
        }
    }
    let frequent = thread.frequent(mix(thread.key(call, call.chosen(SUBJECT)), stream));
    let (Some(Repeat { site, outcome }), 0) = (thread.sites.recall(call, frequent), thread.retry.calls_left) else {
        return learn(thread, call, stream, frequent);
    };
    thread.show(site);
    let result = call.forward();
    if result != 0 {
        return failed(thread, call, result);
    }
    let streams = &thread.session.streams;
    let places = match streams.queue_again(Places::unpack(outcome), queued(thread, call, site)) {
        Some(places) => places,
        None => queue(thread, call, stream, site),
    };
    thread.sites.set_outcome(places.pack());
    0
}

#[cold]
fn queue(thread: &mut Thread, call: Call, stream: u64, site: Site) -> Places {
    thread.session.streams.queue(find_stream(thread, call, stream), LAUNCHES, queued(thread, call, site))
}

/// A kernel's first launch loads it, which waits for the whole context and holds its lock.
fn show_if_first(thread: &mut Thread, call: Call) {
    let key = thread.key(call, call.chosen(SUBJECT));
    if thread.recorded.get(key).is_none() {
        thread.slot.present.first_launch.store(thread.slot.calls.load(Relaxed), Relaxed);
    }
}

#[cold]
fn learn(thread: &mut Thread, call: Call, stream: u64, frequent: Frequent) -> u32 {
    notice(thread, call, stream);
    let site = thread.sites.of_slowly(call);
    show_if_first(thread, call);
    thread.show(site);
    let result = first_use(thread, call, call.chosen(SUBJECT));
    if result == 0 {
        let outcome = queue(thread, call, stream, site).pack();
        thread.sites.remember(call, frequent, Repeat { site, outcome });
    }
    result
}

/// # Safety
/// The stream lies at `place` whenever the call succeeds.
#[cold]
unsafe fn with_distant_stream(thread: &mut Thread, call: Call, place: u64) -> u32 {
    if thread.session.captures.are_open() {
        notice(thread, call, memory::peek(place).map_or(0, u64::from_ne_bytes));
    }
    show_if_first(thread, call);
    let site = show_line(thread, call, call.chosen(SUBJECT));
    let result = first_use(thread, call, call.chosen(SUBJECT));
    if result == 0 {
        // SAFETY: as the caller promises.
        queue(thread, call, unsafe { (place as *const u64).read_unaligned() }, site);
    }
    result
}
