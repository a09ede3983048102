//! Launches, copies, syncs, and calls that are recorded only when they fail.
//!
//! Whether a success will be recorded is decided before the call, so one that is only counted reads no clock.

use super::call::{Returned, argument, describe, row, show_structure};
use super::failure::{failed, failed_timed};
use crate::calls::{Arg, Role};
use crate::platform::hook_code::Call;
use crate::platform::rarely;
use crate::thread::Thread;
use crate::wire::LAST_DEFAULT_STREAM;
use crate::writer::Lane;
use std::sync::atomic::Ordering::Relaxed;

/// Which of `Call::chosen` is which, for a launch.
pub const KERNEL: usize = 0;
pub const STREAM: usize = 1;

/// Counts a success towards the end of the time after a failure. Returns whether it is the retry.
pub(super) fn count_after_failure(thread: &mut Thread, call: Call) -> bool {
    let retry = &mut thread.retry;
    let is_retry = retry.calls_left > 0 && retry.hook == call.hook();
    retry.calls_left = if is_retry { 0 } else { retry.calls_left.saturating_sub(1) };
    is_retry
}

/// Makes a call and records it. Returns its site, packed, or the code with which it failed.
#[cold]
pub(super) fn make_recorded(thread: &mut Thread, call: Call, forward: fn(Call) -> u32) -> Result<u64, u32> {
    show_structure(thread, call);
    let returned = Returned::timed(|| forward(call));
    if returned.result != 0 {
        return Err(failed_timed(thread, call, returned));
    }
    count_after_failure(thread, call);
    let record = describe(thread, call, returned);
    thread.record(Lane::Detail, record);
    Ok(record.site.pack())
}

/// A call whose success is recorded only if it is the retry of a failure.
#[inline(always)]
pub fn plain(thread: &mut Thread, call: Call, forward: fn(Call) -> u32) -> u32 {
    if thread.retry.calls_left > 0 {
        rarely();
        if thread.retry.hook == call.hook() {
            return make_recorded(thread, call, forward).err().unwrap_or(0);
        }
        thread.retry.calls_left -= 1;
    }
    match forward(call) {
        0 => 0,
        result => failed(thread, call, result),
    }
}

/// Makes a call, and records it if it is the first like it since the last death, or follows a failure.
/// Returns the first one's site.
#[inline(always)]
fn first_use(thread: &mut Thread, call: Call, detail: u64) -> Result<u64, u32> {
    let key = thread.key(call, detail);
    if thread.retry.calls_left == 0
        && let Some(site) = thread.recorded.get(key)
    {
        return match call.forward() {
            0 => Ok(site),
            result => Err(failed(thread, call, result)),
        };
    }
    let site = make_recorded(thread, call, Call::forward)?;
    thread.recorded.set(key, site);
    Ok(site)
}

#[inline(always)]
pub fn copy(thread: &mut Thread, call: Call) -> u32 {
    first_use(thread, call, call.depth() as u64).err().unwrap_or(0)
}

#[inline(always)]
fn launch(thread: &mut Thread, call: Call, stream: impl FnOnce() -> u64) -> u32 {
    // The kernel stands for its owner, so no stack has to be looked at.
    let site = match first_use(thread, call, call.chosen(KERNEL)) {
        Ok(site) => site,
        Err(result) => return result,
    };
    let (launches, stream, context) = (&thread.slot.launches, stream(), thread.stack.top());
    let mut launch = &launches[thread.latest_launch % launches.len()];
    if (launch.site.load(Relaxed), launch.stream.load(Relaxed), launch.context.load(Relaxed)) != (site, stream, context)
    {
        rarely();
        thread.latest_launch = thread.latest_launch.wrapping_add(1);
        launch = &launches[thread.latest_launch % launches.len()];
        launch.site.store(site, Relaxed);
        launch.stream.store(stream, Relaxed);
        launch.context.store(context, Relaxed);
    }
    launch.tid.store(thread.tid, Relaxed);
    launch.hook.store(u32::from(call.hook()) + 1, Relaxed);
    launch.tick.store(thread.session.syncs.now(), Relaxed);
    0
}

#[inline(always)]
pub fn launch_on_stream(thread: &mut Thread, call: Call) -> u32 {
    launch(thread, call, || call.chosen(STREAM))
}

/// A launch whose stream lies at `Call::offset` in a structure.
///
/// # Safety
/// The chosen argument points to such a structure whenever the call succeeds.
#[inline(always)]
pub unsafe fn launch_configured(thread: &mut Thread, call: Call) -> u32 {
    // SAFETY: as the caller promises. `launch` asks only after a success.
    launch(thread, call, || unsafe { ((call.chosen(STREAM) + call.offset()) as *const u64).read_unaligned() })
}

/// A good sync clears the launches that it waited for of any suspicion.
pub fn sync(thread: &mut Thread, call: Call) -> u32 {
    let (syncs, current) = (&thread.session.syncs, thread.stack.top());
    let tick = syncs.begin();
    if let Err(result) = first_use(thread, call, call.depth() as u64) {
        return result;
    }
    super::memory::after_sync(thread);
    if let Some(stream) = argument(call, Arg::Takes(Role::Stream)) {
        for launch in &thread.slot.launches {
            // Each context has default streams of its own.
            let is_here = stream > LAST_DEFAULT_STREAM || launch.context.load(Relaxed) == current;
            if launch.stream.load(Relaxed) == stream && is_here {
                launch.hook.store(0, Relaxed);
            }
        }
    } else if row(call).position(Arg::Takes(Role::Event)).is_none() {
        let named = argument(call, Arg::Takes(Role::Context)).unwrap_or(0);
        syncs.succeeded(if named == 0 { current } else { named }, tick);
    }
    0
}
