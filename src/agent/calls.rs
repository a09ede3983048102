//! What each hooked call records. One that succeeds and changes nothing only bumps a counter.

use crate::hooks::Call;
use crate::session::Lane;
use crate::thread::Thread;
use crate::wire::{Class, Record, Site, base_name, kind};
use crate::{exit, sys};
use std::sync::atomic::Ordering::Relaxed;

const NOT_READY: u32 = 600;
/// How often the same failure is recorded: a question's, and any other call's.
const REPEATS: (u64, u64) = (1, 64);
/// After a failure, a recovery is looked for in this many calls.
const RETRY_WINDOW: u8 = 32;

/// The record of a call. Handles that lie in a structure are copied into its last arguments.
pub fn describe(call: Call, kind: u16, result: u32, site: Site) -> Record {
    let mut args = call.args();
    let field = |offset: u64| {
        sys::peek::<2>(args[0].wrapping_add(offset)).map_or(0, |[low, high]| u64::from(low) | u64::from(high) << 32)
    };
    let name = if matches!(call.class(), Class::Launch | Class::Copy) { base_name(call.name()) } else { "" };
    let _errno = sys::Errno::keep();
    match name {
        "cuLaunchKernelEx" => args[10] = field(32),
        "cuMemcpy2D" | "cuMemcpy2DUnaligned" | "cuMemcpy2DAsync" => (args[9], args[10]) = (field(32), field(88)),
        "cuMemcpy3D" | "cuMemcpy3DAsync" | "cuMemcpy3DPeer" | "cuMemcpy3DPeerAsync" => {
            (args[9], args[10]) = (field(48), field(136))
        }
        _ => {}
    }
    Record { kind, hook: call.index(), result, site, args, ..Record::default() }
}

/// What a call has put where its argument `at` points.
pub fn made(call: Call, at: usize) -> u64 {
    let place = call.arg(at) as *const u64;
    // SAFETY: the call succeeded, so the driver has just written a word there.
    if place.is_null() { 0 } else { unsafe { place.read_unaligned() } }
}

#[cold]
pub fn failed(thread: &mut Thread, call: Call, result: u32) {
    if result == NOT_READY {
        return;
    }
    let is_question = call.class() == Class::Ask;
    let key = thread.key(call, call.depth() as u64 ^ u64::from(result) << 32 ^ 1);
    let count = thread.recall(key).unwrap_or(0);
    if count >= if is_question { REPEATS.0 } else { REPEATS.1 } {
        return;
    }
    thread.remember(key, count + 1);
    if !is_question {
        thread.retry = (call.index(), RETRY_WINDOW);
    }
    if !exit::is_shut_down() {
        thread.check_top();
    }
    recall_launches(thread, result);
    let site = thread.site(call);
    thread.record(Lane::Lifecycle, describe(call, kind::CALL, result, site));
}

/// At the first sign of a device fault, records every thread's launches since the last good sync.
pub fn recall_launches(thread: &mut Thread, result: u32) {
    let session = thread.session;
    if !crate::wire::is_sticky(result) || session.poisoned.swap(true, Relaxed) {
        return;
    }
    let mut writer = session.write();
    writer.note(thread.tid, kind::SYNCED, &[]);
    for slot in session.region.threads.iter().take(session.region.header.threads.load(Relaxed) as usize) {
        for launch in &slot.launches {
            let packed = launch.hook_and_syncs.load(Relaxed);
            if packed != 0 && packed >> 16 == session.context_syncs.load(Relaxed) {
                let (tid, site) = (launch.tid.load(Relaxed) as u32, Site::unpack(launch.site.load(Relaxed)));
                writer.add(
                    Lane::Lifecycle,
                    Record {
                        tid,
                        kind: kind::RECALLED,
                        hook: (packed as u16).wrapping_sub(1),
                        site,
                        ..Record::default()
                    },
                );
            }
        }
    }
}

/// Whether this success must be recorded because it follows a failure: a retry, or the next work.
#[inline(always)]
fn is_recovery(thread: &mut Thread, call: Call, is_work: bool) -> bool {
    let (hook, left) = thread.retry;
    if left == 0 {
        return false;
    }
    sys::rarely();
    thread.retry.1 = if hook == call.index() { 0 } else { left - 1 };
    hook == call.index() || is_work
}

#[cold]
pub fn record_use(thread: &mut Thread, call: Call, key: Option<u64>) -> Site {
    let site = thread.site(call);
    thread.record(Lane::Detail, describe(call, kind::CALL, 0, site));
    if let Some(key) = key {
        thread.remember(key, site.pack());
    }
    site
}

/// Records a use unless one like it has been since the last death. Returns the first one's site.
#[inline(always)]
fn first_use(thread: &mut Thread, call: Call, detail: u64) -> u64 {
    let key = thread.key(call, detail);
    let recovery = is_recovery(thread, call, true);
    thread.recall(key).filter(|_| !recovery).unwrap_or_else(|| record_use(thread, call, Some(key)).pack())
}

#[inline(always)]
pub fn plain(thread: &mut Thread, call: Call, result: u32) -> u32 {
    if result != 0 {
        failed(thread, call, result);
    } else if is_recovery(thread, call, false) {
        record_use(thread, call, None);
    }
    result
}

/// `kernel_and_stream` is asked only after a success.
#[inline(always)]
pub fn launch(thread: &mut Thread, call: Call, kernel_and_stream: impl FnOnce() -> (u64, u64)) -> u32 {
    let result = call.forward();
    if result != 0 {
        failed(thread, call, result);
        return result;
    }
    // The kernel stands for its owner, so no stack has to be looked at.
    let (kernel, stream) = kernel_and_stream();
    let site = first_use(thread, call, kernel);
    let launches = &thread.slot.launches;
    if launches[thread.launches % launches.len()].site.load(Relaxed) != site {
        sys::rarely();
        thread.launches = thread.launches.wrapping_add(1);
    }
    let launch = &launches[thread.launches % launches.len()];
    launch.site.store(site, Relaxed);
    launch.stream.store(stream, Relaxed);
    launch.tid.store(thread.tid.into(), Relaxed);
    launch
        .hook_and_syncs
        .store((u64::from(call.index()) + 1) | thread.session.context_syncs.load(Relaxed) << 16, Relaxed);
    result
}

#[inline(always)]
pub fn launch_configured(thread: &mut Thread, call: Call) -> u32 {
    // SAFETY: the call succeeded, so its configuration is there, with the stream at 32.
    launch(thread, call, || (call.arg(1), unsafe { ((call.arg(0) + 32) as *const u64).read_unaligned() }))
}

#[inline(always)]
pub fn work(thread: &mut Thread, call: Call) -> u32 {
    let result = call.forward();
    if result != 0 {
        failed(thread, call, result);
        return result;
    }
    first_use(thread, call, call.depth() as u64);
    match call.name() {
        _ if call.class() != Class::Sync => {}
        name if name.starts_with("cuCtx") => drop(thread.session.context_syncs.fetch_add(1, Relaxed)),
        name if name.starts_with("cuStream") => {
            let synced = thread.slot.launches.iter().filter(|launch| launch.stream.load(Relaxed) == call.arg(0));
            synced.for_each(|launch| launch.hook_and_syncs.store(0, Relaxed));
        }
        _ => {}
    }
    result
}

pub fn make(thread: &mut Thread, call: Call) -> u32 {
    let result = call.forward();
    if result != 0 {
        failed(thread, call, result);
        return result;
    }
    let handle = made(call, 0);
    if call.class() == Class::Lookup && !is_recovery(thread, call, false) {
        let key = thread.key(call, handle);
        if thread.recall(key).is_some() {
            return result;
        }
        thread.remember(key, 0);
    }
    thread.check_top();
    let mut record = describe(call, kind::CALL, result, thread.site(call));
    record.args[0] = handle;
    if call.name().starts_with("cuMemAllocPitch") {
        record.args[1] = made(call, 1);
    }
    thread.record(Lane::Detail, record);
    result
}

/// Makes a call that may kill something. It is numbered before the call, since another thread can
/// reuse the address at once, and so a crash inside it still names it.
pub fn lethal(thread: &mut Thread, call: Call, lane: Lane, site: Site) -> (u32, Record) {
    thread.check_top();
    let begun = thread.record(lane, describe(call, kind::BEGIN, 0, site));
    let result = call.forward();
    let mut end = Record { kind: kind::END, hook: call.index(), result, ..Record::default() };
    end.args[0] = begun;
    if result != 0 {
        thread.retry = (call.index(), RETRY_WINDOW);
        recall_launches(thread, result);
    }
    (result, end)
}

pub fn free(thread: &mut Thread, call: Call) -> u32 {
    let site = thread.site(call);
    let (result, end) = lethal(thread, call, Lane::Detail, site);
    thread.record(Lane::Detail, end);
    if call.name().ends_with("Unload") {
        thread.session.epoch.fetch_add(1, Relaxed);
    }
    result
}
