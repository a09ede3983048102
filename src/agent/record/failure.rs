//! Failed calls, and calls that kill something and so may crash.

use super::call::{Returned, announce, describe, row};
use crate::calls::{Arg, Class, Role, Work};
use crate::hash::mix;
use crate::platform::hook_code::Call;
use crate::platform::process;
use crate::thread::Thread;
use crate::wire::{self, Record, Site, kind};
use crate::writer::Lane;
use crate::{driver, driver_log, hooks, last_error, python};
use std::sync::atomic::Ordering::Relaxed;

/// How often in a row the same failure at the same site is recorded.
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
    let site = thread.sites.of(call);
    let key = thread.key(call, mix(site.pack(), result.into()));
    // A line that has recovered a thousand times may not do so the next time, so any progress starts the count again.
    let first_count = thread.progress * (REPEATS + 1);
    let count = thread.recorded.get(key).unwrap_or(0).saturating_sub(first_count);
    // A program that often recovers from a lack of memory may one day not.
    let is_shortage = result == wire::OUT_OF_MEMORY && matches!(row(call).class, Class::Make(_));
    // The end of a capture changes the state even when it fails.
    if !is_shortage
        && row(call).class != Class::EndCapture
        && count >= if is_question { QUESTION_REPEATS } else { REPEATS }
    {
        return result;
    }
    thread.recorded.set(key, first_count + REPEATS.min(count + 1));
    let driver_says = driver_log::take(thread);
    if !row(call).is_probe() {
        thread.await_retry(call);
    }
    note_circumstances(thread, call, result);
    // After its shutdown, the driver must not be asked anything.
    if result != wire::DEINITIALIZED {
        thread.check_top();
    }
    if is_shortage {
        super::memory::read_pools(thread);
    }
    recall_launches(thread, result);
    if result == wire::NOT_PERMITTED {
        note_callback(thread);
    }
    let record = Record { driver_says, ..describe(thread, call, returned) };
    thread.record(Lane::Lifecycle, record);
    result
}

fn note_circumstances(thread: &mut Thread, call: Call, result: u32) {
    // Runtimes ask about contexts and devices by failing, and keep no error for that.
    let is_probe = row(call).class == Class::Use(Work::Ask)
        && !row(call).args.iter().any(|arg| matches!(arg, Arg::Takes(role) if *role != Role::Context));
    if !is_probe && result != wire::DEINITIALIZED {
        (thread.failed_at, thread.error_reads) = (thread.slot.calls.load(Relaxed), 0);
        last_error::watch(thread.session);
    }
    if wire::is_about_capture(result) && python::is_collecting() {
        let tid = thread.tid;
        thread.write().note(tid, kind::COLLECTING, &[]);
    }
}

/// At the first sign of a device fault, records every stream's launches since their last good sync.
fn recall_launches(thread: &mut Thread, result: u32) {
    let session = thread.session;
    if !wire::is_sticky(result) || session.poisoned.swap(true, Relaxed) {
        return;
    }
    let mut writer = session.write();
    writer.note(thread.tid, kind::SYNCED, &[]);
    for slot in session.region.used_streams() {
        let mut unfinished: [_; wire::WORK_PLACES] = std::array::from_fn(|at| &slot.work[at]);
        unfinished.sort_unstable_by_key(|work| work.number.load(Relaxed));
        for work in unfinished.into_iter().filter(|work| slot.is_unfinished(work)) {
            let (tid, hook) = (work.tid.load(Relaxed), work.hook.load(Relaxed) as u16);
            if hooks::row(hook).class == Class::Use(Work::Launch) {
                let site = Site::unpack(work.site.load(Relaxed));
                writer.add(Lane::Lifecycle, Record { tid, hook, site, ..Record::new(kind::RECALLED, &[]) });
            }
        }
        if slot.has_unlisted() {
            writer.note(thread.tid, kind::MORE_LAUNCHES, &[]);
        }
    }
}

fn note_callback(thread: &mut Thread) {
    if driver::is_in_callback() {
        let tid = thread.tid;
        thread.write().note(tid, kind::IN_CALLBACK, &[]);
    }
}

/// Makes a call that frees or kills. It is numbered before the call, since another thread can reuse the
/// address at once, and so a crash inside it still names it. Returns its end, for the caller to record.
pub fn make_announced(thread: &mut Thread, call: Call, lane: Lane) -> Record {
    thread.check_top();
    note_callback(thread);
    let beginning = announce(thread, call);
    let sequence = thread.record(lane, beginning);
    thread.slot.present.amount.store(call.arg(0), Relaxed);
    thread.show(beginning.site);
    let result = call.forward();
    let time = process::now();
    let mut driver_says = 0;
    if result != 0 {
        driver_says = driver_log::take(thread);
        thread.await_retry(call);
        note_circumstances(thread, call, result);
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
