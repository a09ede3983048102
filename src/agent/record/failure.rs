//! Failed calls, and calls that kill something and so may crash.

use super::call::{Returned, announce, describe, row};
use crate::calls::{Class, Work};
use crate::driver_log;
use crate::platform::hook_code::Call;
use crate::platform::process;
use crate::session::Session;
use crate::thread::Thread;
use crate::wire::{self, LaunchSlot, Record, Site, kind};
use crate::writer::Lane;
use std::sync::atomic::Ordering::Relaxed;

/// How often the same failure is recorded.
const REPEATS: u64 = 64;
const QUESTION_REPEATS: u64 = 1;

/// For a call that was only to be counted. Returns its result.
#[cold]
pub fn failed(thread: &mut Thread, call: Call, result: u32) -> u32 {
    failed_timed(thread, call, Returned::untimed(result))
}

#[cold]
pub fn failed_timed(thread: &mut Thread, call: Call, returned: Returned) -> u32 {
    let result = returned.result;
    if result == wire::NOT_READY {
        return result;
    }
    let is_question = row(call).class == Class::Use(Work::Ask);
    let key = thread.key(call, call.depth() as u64 ^ u64::from(result) << 32 ^ 1);
    let count = thread.recorded.get(key).unwrap_or(0);
    // A program that often recovers from a lack of memory may one day not.
    let is_shortage = result == wire::OUT_OF_MEMORY && matches!(row(call).class, Class::Make(_));
    if !is_shortage && count >= if is_question { QUESTION_REPEATS } else { REPEATS } {
        return result;
    }
    thread.recorded.set(key, count + 1);
    let driver_says = driver_log::take(thread);
    if !is_question {
        thread.await_retry(call);
    }
    // After its shutdown, the driver must not be asked anything.
    if result != wire::DEINITIALIZED {
        thread.check_top();
    }
    if is_shortage {
        super::memory::read_pools(thread);
    }
    recall_launches(thread, result);
    let record = Record { driver_says, ..describe(thread, call, returned) };
    thread.record(Lane::Lifecycle, record);
    result
}

fn is_unsynced(session: &Session, launch: &LaunchSlot) -> bool {
    launch.hook.load(Relaxed) != 0 && !session.syncs.covers(launch.context.load(Relaxed), launch.tick.load(Relaxed))
}

/// At the first sign of a device fault, records every thread's launches since their last good sync.
fn recall_launches(thread: &mut Thread, result: u32) {
    let session = thread.session;
    if !wire::is_sticky(result) || session.poisoned.swap(true, Relaxed) {
        return;
    }
    let mut writer = session.write();
    writer.note(thread.tid, kind::SYNCED, &[]);
    for slot in session.region.used_threads() {
        let mut listed = 0;
        for launch in &slot.launches {
            if is_unsynced(session, launch) {
                let (tid, site) = (launch.tid.load(Relaxed), Site::unpack(launch.site.load(Relaxed)));
                let hook = (launch.hook.load(Relaxed) as u16).wrapping_sub(1);
                writer.add(Lane::Lifecycle, Record { tid, hook, site, ..Record::new(kind::RECALLED, &[]) });
                listed += 1;
            }
        }
        if listed == slot.launches.len() {
            writer.note(thread.tid, kind::MORE_LAUNCHES, &[]);
        }
    }
}

/// Makes a call that frees or kills. It is numbered before the call, since another thread can reuse the
/// address at once, and so a crash inside it still names it. Returns its end, for the caller to record.
pub fn make_announced(thread: &mut Thread, call: Call, lane: Lane) -> Record {
    thread.check_top();
    let beginning = announce(thread, call);
    let sequence = thread.record(lane, beginning);
    let result = call.forward();
    let time = process::now();
    let mut driver_says = 0;
    if result != 0 {
        driver_says = driver_log::take(thread);
        thread.await_retry(call);
        recall_launches(thread, result);
    }
    Record {
        tid: thread.tid,
        hook: call.hook(),
        site: beginning.site,
        result,
        driver_says,
        time,
        ..Record::new(kind::END, &[sequence])
    }
}
