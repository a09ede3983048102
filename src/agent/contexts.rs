//! Calls that make, kill or reference a context, and the tables from which a late reader starts.

use crate::calls::{describe, failed, lethal, made};
use crate::hooks::Call;
use crate::session::{Lane, Session, Writer};
use crate::thread::{Entry, Thread};
use crate::wire::{Class, Hints, Holding, Record, UNKNOWN, kind};
use crate::{driver, sys};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The refcount is looked for in this many words of the primary context's memory.
const SEARCHED_WORDS: usize = 128;

/// What is known about refcounts. It is kept under the writer's lock.
pub struct Ledger {
    /// Retains minus releases, by device.
    counts: [u32; 64],
    /// The words that have followed those counts so far, as bits.
    candidates: u128,
    /// The counts that they were seen to follow, as bits.
    matched: u64,
    offset: Option<u32>,
}

impl Ledger {
    pub fn new(hints: Hints) -> Ledger {
        Ledger { counts: [0; 64], candidates: u128::MAX, matched: 0, offset: hints.refcount_offset }
    }

    /// The driver's own refcount. Without a hint, its word is found by watching the program's own
    /// retains and releases, since one of ours could race with a reset.
    fn read(&mut self, device: usize, primary: u64, attached: bool) -> Option<u32> {
        if let Some(offset) = self.offset {
            return sys::peek::<1>(primary.checked_add(offset.into())?).filter(|_| primary != 0).map(|[count]| count);
        }
        let (words, count) = (sys::peek::<SEARCHED_WORDS>(primary).filter(|_| !attached)?, *self.counts.get(device)?);
        let following =
            words.iter().enumerate().fold(0u128, |bits, (at, word)| bits | u128::from(*word == count) << at);
        if following & self.candidates != 0 && count > 0 {
            self.candidates &= following;
            self.matched |= 1 << count.min(63);
        }
        let mut values =
            words.into_iter().enumerate().filter(|(at, _)| self.candidates >> at & 1 == 1).map(|(_, word)| word);
        values.next().filter(|first| self.matched.count_ones() >= 2 && values.all(|other| other == *first))
    }
}

fn fill(slot: &Holding, value: u64, device: u32, record: &Record) {
    slot.site.store(record.site.pack(), Relaxed);
    slot.device.store(device, Relaxed);
    slot.hook.store(record.hook.into(), Relaxed);
    slot.tid.store(record.tid, Relaxed);
    slot.value.store(value, Relaxed);
}

/// The slot that `matches`, or else a free one.
fn slot_for<'a>(table: &'a [Holding], used: &AtomicU64, matches: impl Fn(&Holding) -> bool) -> Option<&'a Holding> {
    let taken =
        table.iter().take(used.load(Relaxed) as usize).find(|slot| slot.value.load(Relaxed) != 0 && matches(slot));
    taken.or_else(|| {
        let (at, slot) = table.iter().enumerate().find(|(_, slot)| slot.value.load(Relaxed) == 0)?;
        used.fetch_max(at as u64 + 1, Relaxed);
        Some(slot)
    })
}

fn context_slot<'a>(writer: &Writer<'_>, context: u64) -> Option<&'a Holding> {
    slot_for(&writer.region.contexts, &writer.region.header.contexts, |slot| slot.value.load(Relaxed) == context)
}

fn count_reference(writer: &mut Writer<'_>, device: u32, record: &Record, change: i32) {
    let Some(count) = writer.ledger.counts.get_mut(device as usize) else { return };
    let counted = count.checked_add_signed(change).inspect(|new| *count = *new).is_some();
    let same = |slot: &Holding| {
        (slot.site.load(Relaxed), slot.device.load(Relaxed), slot.hook.load(Relaxed))
            == (record.site.pack(), device, record.hook.into())
    };
    if let Some(slot) = slot_for(&writer.region.references, &writer.region.header.references, same).filter(|_| counted)
    {
        fill(slot, slot.value.load(Relaxed).wrapping_add_signed(change.into()), device, record);
    }
}

/// After an attach: notes a context that was found on a stack, if it is known not to be a primary.
pub fn discover(writer: &mut Writer<'_>, session: &Session, tid: u32, context: u64, device: u32) {
    let primary = writer.region.devices.get(device as usize).map_or(0, |slot| slot.primary.load(Relaxed));
    if let Some(slot) = context_slot(writer, context)
        .filter(|slot| session.hints.handle_lookup && context != primary && slot.value.load(Relaxed) == 0)
    {
        fill(slot, context, device, &Record { tid, ..Record::default() });
        writer.note(tid, kind::CONTEXT, &[context, device.into()]);
    }
}

pub fn publish_devices(session: &Session, tid: u32) {
    if session.region.header.devices.load(Relaxed) != 0 {
        return;
    }
    let _errno = sys::Errno::keep();
    let count = driver::device_count().min(session.region.devices.len() as u32);
    for (device, slot) in (0..count).zip(&session.region.devices) {
        let (name, uuid, bytes) = driver::describe(device);
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        slot.name.store(crate::session::lock(&session.interner).text(name).into(), Relaxed);
        slot.uuid.iter().zip(uuid).for_each(|(cell, word)| cell.store(word, Relaxed));
        slot.bytes.store(bytes, Relaxed);
        slot.refcount.store(UNKNOWN, Relaxed);
    }
    let mut writer = session.write();
    writer.region.header.devices.store(count.into(), Relaxed);
    writer.note(tid, kind::DEVICES, &[]);
}

/// Records the driver's own view of a primary, unless another thread is changing it.
pub fn publish_primary(session: &Session, tid: u32, device: u32) {
    let _errno = sys::Errno::keep();
    let before = session.primary_calls.load(SeqCst);
    let Some((slot, (flags, active))) = session.region.devices.get(device as usize).zip(driver::primary_state(device))
    else {
        return;
    };
    let mut writer = session.write();
    if before as u32 != 0 || session.primary_calls.load(SeqCst) != before {
        return slot.refcount.store(UNKNOWN, Relaxed);
    }
    let primary = slot.primary.load(Relaxed);
    let refcount = writer.ledger.read(device as usize, primary, session.attached).map_or(UNKNOWN, u64::from);
    if slot.active.swap(active.into(), Relaxed) != 0 && !active {
        session.epoch.fetch_add(1, Relaxed);
    }
    slot.flags.store(flags.into(), Relaxed);
    slot.refcount.store(refcount, Relaxed);
    writer.note(tid, kind::PRIMARY, &[device.into(), primary, active.into(), flags.into(), refcount]);
}

#[inline(never)]
pub fn change(thread: &mut Thread, call: Call, class: Class) -> u32 {
    let session = thread.session;
    let device = match class {
        Class::Retain => Some(call.arg(1) as u32),
        Class::Release | Class::Reset | Class::PrimaryFlags => Some(call.arg(0) as u32),
        Class::GreenCreate => Some(call.arg(2) as u32),
        _ => None,
    };
    // The low half counts calls in progress, and the high half all that have begun.
    session.primary_calls.fetch_add(1 | 1 << 32, SeqCst);
    let result = match class {
        Class::Release | Class::Reset | Class::Destroy | Class::Detach | Class::GreenDestroy => {
            kill(thread, call, class, device)
        }
        _ => begin(thread, call, class, device),
    };
    session.primary_calls.fetch_sub(1, SeqCst);
    let all = 0..session.region.header.devices.load(Relaxed) as u32;
    for device in all.filter(|other| result == 0 && (class == Class::GreenDestroy || device == Some(*other))) {
        publish_primary(session, thread.tid, device);
    }
    result
}

fn begin(thread: &mut Thread, call: Call, class: Class, device: Option<u32>) -> u32 {
    if class == Class::Create {
        thread.check_top();
    }
    let result = call.forward();
    if result != 0 {
        failed(thread, call, result);
        return result;
    }
    publish_devices(thread.session, thread.tid);
    let mut record = Record { tid: thread.tid, ..describe(call, kind::CALL, result, thread.site(call)) };
    if !matches!(class, Class::PrimaryFlags | Class::ContextFlags) {
        record.args[0] = made(call, 0);
    }
    let handle = record.args[0];
    thread.record_with(Lane::Lifecycle, record, |thread, writer| match (class, device) {
        (Class::Retain | Class::GreenCreate, Some(device)) => {
            count_reference(writer, device, &record, 1);
            if let Some(slot) = writer.region.devices.get(device as usize).filter(|_| class == Class::Retain) {
                slot.primary.store(handle, Relaxed);
            }
            if let Some(slot) = context_slot(writer, handle).filter(|_| class == Class::GreenCreate) {
                fill(slot, handle, device, &record);
            }
        }
        (Class::Create, _) => {
            thread.push(Entry { context: handle, site: record.site, hook: call.index() });
            if let Some(slot) = context_slot(writer, handle) {
                fill(slot, handle, call.arg(Class::device_argument(call.name())) as u32, &record);
            }
        }
        _ => {}
    });
    result
}

fn kill(thread: &mut Thread, call: Call, class: Class, device: Option<u32>) -> u32 {
    let (site, context) = (thread.site(call), call.arg(0));
    let (result, end) = lethal(thread, call, Lane::Lifecycle, site);
    let cause = Record { tid: thread.tid, site, ..end };
    let popped =
        device.is_none() && thread.top() == context && (class == Class::Destroy || driver::current() != Some(context));
    let destroyed = match class {
        Class::Destroy | Class::GreenDestroy => true,
        _ => class == Class::Detach && popped,
    };
    thread.record_with(Lane::Lifecycle, end, |thread, writer| match device {
        _ if result != 0 => {}
        Some(device) if class == Class::Release || !call.name().contains("_v") => {
            count_reference(writer, device, &cause, -1)
        }
        None if destroyed => {
            if popped && class != Class::GreenDestroy {
                thread.pop();
            }
            let slot = context_slot(writer, context).filter(|slot| slot.value.swap(0, Relaxed) != 0);
            if let Some(slot) = slot.filter(|_| class == Class::GreenDestroy) {
                count_reference(writer, slot.device.load(Relaxed), &cause, -1);
            }
        }
        _ => {}
    });
    if class != Class::Release {
        thread.session.epoch.fetch_add(1, Relaxed);
    }
    thread.check_top();
    result
}
