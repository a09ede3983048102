//! Launches. Between two of them the processor's caches go cold, so what one costs is the code and the data that it
//! touches. One that has been made before finds all that it needs in one entry.

use super::captures::notice;
use super::failure::failed;
use super::order::{self, SUBJECT, find_stream, queued, show_line};
use super::work::first_use;
use crate::hash::mix;
use crate::platform::hook_code::Call;
use crate::platform::{PAGE, memory};
use crate::streams::{LAUNCHES, Places};
use crate::thread::{Repeat, Thread};
use crate::wire::Site;
use std::sync::atomic::Ordering::Relaxed;

/// Where `cuLaunchKernel` has its stream.
pub const STREAM: usize = 8;

#[inline(never)]
fn queue(thread: &mut Thread, call: Call, stream: u64, site: Site) -> Places {
    thread.session.streams.queue(find_stream(thread, call, stream), LAUNCHES, queued(thread, call, site))
}

#[inline(always)]
fn launch(thread: &mut Thread, call: Call, stream: impl FnOnce() -> u64) -> Result<(Site, Places), u32> {
    let kernel = call.chosen(SUBJECT);
    let site = show_line(thread, call, kernel);
    match first_use(thread, call, kernel) {
        0 => Ok((site, queue(thread, call, stream(), site))),
        result => Err(result),
    }
}

pub fn on_stream(thread: &mut Thread, call: Call) -> u32 {
    notice(thread, call, call.chosen(order::STREAM));
    launch(thread, call, || call.chosen(order::STREAM)).err().unwrap_or(0)
}

/// A launch whose stream lies at `Call::offset` in a structure.
///
/// # Safety
/// The chosen argument points to such a structure whenever the call succeeds.
#[inline(always)]
pub unsafe fn configured(thread: &mut Thread, call: Call) -> u32 {
    let place = call.chosen(order::STREAM).wrapping_add(call.offset());
    // SAFETY: it is read after a success, as the caller promises, or where it lies in the callers' own frames.
    let stream = || unsafe { (place as *const u64).read_unaligned() };
    if (place as usize).wrapping_sub(call.depth()) < PAGE {
        notice(thread, call, stream());
    } else if thread.session.captures.are_open() {
        notice(thread, call, memory::peek(place).map_or(0, u64::from_ne_bytes));
    }
    launch(thread, call, stream).err().unwrap_or(0)
}

/// # Safety
/// The function takes eleven integers, with the kernel first and the stream at `STREAM`.
#[inline(always)]
pub unsafe fn plain(thread: &mut Thread, call: Call) -> u32 {
    // SAFETY: as the caller promises.
    let arguments: [u64; 11] = unsafe { call.integers() };
    let (kernel, stream) = (arguments[0], arguments[STREAM]);
    let Some(python) = thread.sites.quick_fingerprint() else { return on_stream(thread, call) };
    let streams = &thread.session.streams;
    let age = thread.slot.present.age.load(Relaxed).wrapping_add(thread.session.changes.load(Relaxed) << 32);
    let key = mix(thread.key(call, kernel) ^ python.wrapping_add(age), stream ^ (call.depth() as u64) << 16);
    let (Some(&Repeat { site, places, .. }), 0) = (thread.repeats.find(key, call), thread.retry.calls_left) else {
        return learn(thread, call, key);
    };
    thread.show(site);
    // SAFETY: as the caller promises.
    let result = unsafe { call.forward_eleven() };
    if result != 0 {
        return failed(thread, call, result);
    }
    if !streams.queue_again(places, site, thread.tid) {
        requeue(thread, call, key, site);
    }
    0
}

/// Other lines have taken the launch's place on its stream.
#[cold]
fn requeue(thread: &mut Thread, call: Call, key: u64, site: Site) {
    let places = queue(thread, call, call.chosen(order::STREAM), site);
    thread.repeats.move_to(key, places);
}

#[cold]
fn learn(thread: &mut Thread, call: Call, key: u64) -> u32 {
    notice(thread, call, call.chosen(order::STREAM));
    let (site, places) = match launch(thread, call, || call.chosen(order::STREAM)) {
        Ok(queued) => queued,
        Err(result) => return result,
    };
    if let Some(nearest) = thread.sites.nearest(call) {
        thread.repeats.remember(Repeat { key, site, nearest, places });
    }
    0
}
