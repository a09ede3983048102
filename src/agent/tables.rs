//! The devices, contexts and references in the region, from which a late reader starts.
//!
//! Each function here takes a mutex or asks the driver, so its caller must be `Uninterrupted`.

use crate::driver;
use crate::session::{Session, lock};
use crate::wire::{CallSlot, MAX_DEVICES, News, PrimaryState, Source, UNKNOWN};
use crate::writer::Writer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The call that an entry of a table comes from.
#[derive(Clone, Copy)]
pub struct Caller {
    pub tid: u32,
    pub source: Source,
}

fn fill(slot: &CallSlot, value: u64, device: u32, call: Caller) {
    slot.site.store(call.source.site.pack(), Relaxed);
    slot.device.store(device, Relaxed);
    slot.hook.store(call.source.hook.into(), Relaxed);
    slot.tid.store(call.tid, Relaxed);
    slot.value.store(value, Relaxed);
}

fn free_slot<'a>(table: &'a [CallSlot], used: &AtomicU64) -> Option<&'a CallSlot> {
    let at = table.iter().position(|slot| slot.value.load(Relaxed) == 0)?;
    used.fetch_max(at as u64 + 1, Relaxed);
    Some(&table[at])
}

fn context_slot(writer: &Writer<'_>, context: u64) -> Option<&'static CallSlot> {
    writer.region.used_contexts().iter().find(|slot| context != 0 && slot.value.load(Relaxed) == context)
}

pub fn add_context(writer: &mut Writer<'_>, context: u64, device: u32, call: Caller) {
    let region = writer.region;
    if let Some(slot) = context_slot(writer, context).or_else(|| free_slot(&region.contexts, &region.header.contexts)) {
        fill(slot, context, device, call);
    }
}

/// Returns the context's device.
pub fn remove_context(writer: &mut Writer<'_>, context: u64) -> Option<u32> {
    let slot = context_slot(writer, context)?;
    slot.value.store(0, Relaxed);
    Some(slot.device.load(Relaxed))
}

/// After an attach: notes a context that was found on a stack, if it is known not to be a primary.
pub fn discover_context(writer: &mut Writer<'_>, session: &Session, tid: u32, context: u64, device: u32) {
    let Some(slot) = writer.region.devices.get(device as usize) else { return };
    if session.hints.handle_lookup && context != slot.primary.load(Relaxed) && context_slot(writer, context).is_none() {
        add_context(writer, context, device, Caller { tid, source: Source::default() });
        writer.note(tid, News::Context { context, device });
    }
}

/// Adds to the references of the call's site.
pub fn count_reference(writer: &mut Writer<'_>, session: &Session, device: u32, call: Caller, change: i32) {
    if !lock(&session.refcounts).count(device, change) {
        return;
    }
    let region = writer.region;
    let same = region.used_references().iter().find(|slot| {
        slot.value.load(Relaxed) != 0 && slot.source() == call.source && slot.device.load(Relaxed) == device
    });
    if let Some(slot) = same.or_else(|| free_slot(&region.references, &region.header.references)) {
        fill(slot, slot.value.load(Relaxed).wrapping_add_signed(change.into()), device, call);
    }
}

/// Counts a successful reset, and keeps who made it.
pub fn count_reset(writer: &mut Writer<'_>, device: u32, call: Caller) {
    if let Some(slot) = writer.region.devices.get(device as usize) {
        fill(&slot.resets, slot.resets.value.load(Relaxed).wrapping_add(1), device, call);
    }
}

pub fn publish_devices(session: &Session, tid: u32) {
    if !session.region.used_devices().is_empty() {
        return;
    }
    let count = driver::device_count().unwrap_or(0).min(MAX_DEVICES as u32);
    for (device, slot) in (0..count).zip(&session.region.devices) {
        let described = driver::describe(device);
        slot.name.store(lock(&session.interner).text(described.name()).into(), Relaxed);
        for (cell, word) in slot.uuid.iter().zip(described.uuid) {
            cell.store(word, Relaxed);
        }
        slot.bytes.store(described.bytes, Relaxed);
        slot.refcount.store(UNKNOWN, Relaxed);
    }
    let mut writer = session.write();
    writer.region.header.devices.store(count.into(), Relaxed);
    writer.note(tid, News::Devices);
}

/// Records the driver's own view of a primary, unless another thread is changing it.
pub fn publish_primary(session: &Session, tid: u32, device: u32) {
    let before = session.primary_calls.load(SeqCst);
    let Some(slot) = session.region.devices.get(device as usize) else { return };
    let Some((flags, active)) = driver::primary_state(device) else { return };
    let mut writer = session.write();
    if before as u32 != 0 || session.primary_calls.load(SeqCst) != before {
        slot.refcount.store(UNKNOWN, Relaxed);
        return;
    }
    let primary = slot.primary.load(Relaxed);
    let refcount = lock(&session.refcounts).read(device, primary, session.attached);
    if slot.active.swap(active.into(), Relaxed) != 0 && !active {
        session.epoch.fetch_add(1, Relaxed);
    }
    slot.flags.store(flags.into(), Relaxed);
    slot.refcount.store(refcount.map_or(UNKNOWN, u64::from), Relaxed);
    writer.note(tid, News::Primary { state: PrimaryState { device, handle: primary, active, flags, refcount } });
}

pub fn publish_primaries(session: &Session, tid: u32) {
    for device in 0..session.region.used_devices().len() {
        publish_primary(session, tid, device as u32);
    }
}
