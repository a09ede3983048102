//! Counts each overruled call in the region, so that a loop floods no ring.

use crate::thread::Thread;
use crate::wire::{self, Answer, CallSlot, News, Source};
use crate::writer::Lane;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Each of a call path's first so many is also a record, which gives it its place among the thread's calls.
const RECORDED: u64 = 16;

/// Returns false if there is no room to count the call. It is then not overruled, since no report could list it.
pub fn count(thread: &mut Thread, source: Source, answer: Answer) -> bool {
    let region = thread.session.region;
    let ruling = wire::pack_ruling(answer.remedy, answer.kind);
    let is_same = |slot: &CallSlot| slot.source() == source && slot.device.load(Relaxed) == ruling;
    if let Some(slot) = region.used_overruled().iter().find(|slot| is_same(slot))
        && slot.value.load(Relaxed) >= RECORDED
    {
        slot.value.fetch_add(1, Relaxed);
        return true;
    }
    let tid = thread.tid;
    let mut writer = thread.write();
    let id = region.used_overruled().iter().position(is_same).unwrap_or(region.used_overruled().len());
    let Some(slot) = region.overruled.get(id) else { return false };
    slot.site.store(source.site.pack(), Relaxed);
    slot.hook.store(source.hook.into(), Relaxed);
    slot.device.store(ruling, Relaxed);
    slot.tid.store(tid, Relaxed);
    let times = slot.value.fetch_add(1, Relaxed) + 1;
    region.header.overruled.fetch_max(id as u64 + 1, Release);
    writer.add(Lane::Lifecycle, tid, 0, News::Overruled { source, id: id as u32, ruling, times });
    true
}
