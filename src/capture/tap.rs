//! Copies records and state out of one region, quickly and without interpreting them.

use super::region::View;
use crate::event::wire::{ARGS, Holding, Record, Ring, Site, ThreadSlot, kind};
use crate::event::{Code, Ending};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

/// How long an attached agent goes on recording after we last looked.
const LEASE: u64 = 2_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub context: u64,
    pub site: Site,
    pub hook: u16,
}

pub struct ThreadState {
    pub tid: u32,
    pub name: [u64; 2],
    /// The recorded entries, if they are the whole stack.
    pub stack: Option<Vec<Entry>>,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub value: u64,
    pub device: u32,
    pub tid: u32,
    pub hook: u16,
    pub site: Site,
}

pub struct Snapshot {
    pub threads: Vec<ThreadState>,
    pub contexts: Vec<Held>,
    pub references: Vec<Held>,
    /// Each in the form of a `kind::PRIMARY` record.
    pub primaries: Vec<[u64; 5]>,
    pub phase: u64,
}

pub enum Raw {
    Record(Record),
    Lost {
        lifecycle: u64,
        other: u64,
    },
    Snapshot(Box<Snapshot>),
    /// A thread's pushes that have stayed open without being recorded.
    Open(u32, Vec<Entry>),
    Counts {
        calls: u64,
        pairs: u64,
    },
}

pub struct Tap {
    pub view: Arc<View>,
    /// The next record of each ring.
    cursors: [u64; 2],
    in_gap: bool,
    /// Each thread's open pushes at the last look, its pairs then, and whether they were reported.
    open: HashMap<u32, (Vec<Entry>, u64, bool)>,
    counts: (u64, u64),
}

fn used<'a, T>(table: &'a [T], count: &AtomicU64) -> impl Iterator<Item = &'a T> {
    table.iter().take(count.load(Relaxed) as usize)
}

fn entries(slot: &ThreadSlot, range: std::ops::Range<u32>) -> Option<Vec<Entry>> {
    let mirrored = slot.stack.get(range.start as usize..range.end as usize)?;
    Some(
        mirrored
            .iter()
            .map(|entry| Entry {
                context: entry.context.load(Relaxed),
                site: Site::unpack(entry.site.load(Relaxed)),
                hook: entry.hook.load(Relaxed) as u16,
            })
            .collect(),
    )
}

fn open_pushes(slot: &ThreadSlot) -> Vec<Entry> {
    entries(slot, slot.told.load(Acquire)..slot.depth.load(Acquire)).unwrap_or_default()
}

fn held(slot: &Holding) -> Option<Held> {
    let (device, tid, hook) = (slot.device.load(Relaxed), slot.tid.load(Relaxed), slot.hook.load(Relaxed) as u16);
    Some(Held { value: slot.value.load(Relaxed), device, tid, hook, site: Site::unpack(slot.site.load(Relaxed)) })
        .filter(|held| held.value != 0)
}

/// Copies the records numbered below `until`, and returns them with the count that was overwritten.
fn read_ring<const N: usize>(ring: &Ring<N>, cursor: &mut u64, until: u64) -> (Vec<Record>, u64) {
    // The slot after the newest record may be half-written.
    let oldest = || ring.head.load(Acquire).saturating_sub(N as u64 - 1);
    let first = oldest().max(*cursor);
    let copied = (first..ring.head.load(Acquire)).take(N).map(|index| Record::load(&ring.records[index as usize % N]));
    let mut records: Vec<Record> = copied.collect();
    fence(Acquire);
    let torn = (oldest().saturating_sub(first) as usize).min(records.len());
    records.drain(..torn);
    records.truncate(records.iter().position(|record| record.sequence >= until).unwrap_or(records.len()));
    let lost = first + torn as u64 - *cursor;
    *cursor += lost + records.len() as u64;
    (records, lost)
}

impl Tap {
    pub fn new(view: View) -> Tap {
        Tap { view: Arc::new(view), cursors: [0; 2], in_gap: false, open: HashMap::new(), counts: (0, 0) }
    }

    fn threads(&self) -> impl Iterator<Item = (u32, &ThreadSlot)> {
        let region = self.view.region();
        used(&region.threads, &region.header.threads)
            .map(|slot| (slot.tid.load(Acquire), slot))
            .filter(|(tid, _)| *tid != 0)
    }

    pub fn renew_lease(&self) {
        self.view.region().header.lease.fetch_max(super::now() + LEASE, Relaxed);
    }

    /// The tables as they were after a number of records, unless they keep changing.
    fn snapshot(&self, dead: bool) -> Option<(u64, Snapshot)> {
        let region = self.view.region();
        let header = &region.header;
        (0..200).find_map(|_| {
            let edition = Some(header.edition.load(Acquire)).filter(|edition| dead || edition % 2 == 0)?;
            let thread = |(tid, slot): (u32, &ThreadSlot)| ThreadState {
                tid,
                name: slot.name.each_ref().map(|word| word.load(Relaxed)),
                stack: entries(slot, 0..slot.told.load(Relaxed)).filter(|_| slot.partial.load(Relaxed) == 0),
            };
            let primaries = (0..).zip(used(&region.devices, &header.devices));
            let snapshot = Snapshot {
                threads: self.threads().map(thread).collect(),
                contexts: used(&region.contexts, &header.contexts).filter_map(held).collect(),
                references: used(&region.references, &header.references).filter_map(held).collect(),
                primaries: primaries
                    .map(|(device, slot)| {
                        [
                            device,
                            slot.primary.load(Relaxed),
                            slot.active.load(Relaxed),
                            slot.flags.load(Relaxed),
                            slot.refcount.load(Relaxed),
                        ]
                    })
                    .collect(),
                phase: header.phase.load(Relaxed),
            };
            let sequence = header.sequence.load(Relaxed);
            fence(Acquire);
            (header.edition.load(Relaxed) == edition).then_some((sequence, snapshot))
        })
    }

    /// Everything new. `dead` says that the process can write no more.
    pub fn drain(&mut self, dead: bool, out: &mut Vec<Raw>) {
        self.drain_records(None, out);
        if let Some((sequence, snapshot)) = self.in_gap.then(|| self.snapshot(dead)).flatten() {
            self.drain_records(Some(sequence), out);
            // If the rings have overtaken the snapshot already, the next read opens a new gap.
            out.push(Raw::Snapshot(Box::new(snapshot)));
            self.in_gap = self.view.region().lifecycle.head.load(Acquire).saturating_sub(self.cursors[0])
                >= self.view.region().lifecycle.records.len() as u64 - 1;
            self.open.clear();
        }
    }

    fn drain_records(&mut self, until: Option<u64>, out: &mut Vec<Raw>) {
        let region = self.view.region();
        let until = until.unwrap_or_else(|| region.header.sequence.load(Acquire));
        let (mut records, lifecycle) = read_ring(&region.lifecycle, &mut self.cursors[0], until);
        let (detail, other) = read_ring(&region.detail, &mut self.cursors[1], until);
        if lifecycle > 0 || other > 0 {
            out.push(Raw::Lost { lifecycle, other });
            self.in_gap |= lifecycle > 0;
        }
        records.extend(detail);
        records.sort_by_key(|record| record.sequence);
        if !self.open.is_empty() {
            // A record settles its thread's open pushes: they were recorded before it, or popped.
            records
                .iter()
                .filter(|record| matches!(record.kind, kind::CALL | kind::BEGIN))
                .for_each(|record| drop(self.open.remove(&record.tid)));
        }
        out.extend(records.into_iter().map(Raw::Record));
    }

    /// Reports pushes that have stayed open since the last look, and when they close.
    pub fn look_at_stacks(&mut self, out: &mut Vec<Raw>) {
        let mut before = std::mem::take(&mut self.open);
        let mut now = HashMap::new();
        for (tid, slot) in self.threads() {
            let (pushes, pairs) = (open_pushes(slot), slot.pairs.load(Relaxed));
            let (same, reported) = before.remove(&tid).map_or((false, false), |(old, old_pairs, reported)| {
                (old == pushes && (reported || old_pairs == pairs), reported)
            });
            if same != reported {
                out.push(Raw::Open(tid, if same { pushes.clone() } else { Vec::new() }));
            }
            if !pushes.is_empty() {
                now.insert(tid, (pushes, pairs, same));
            }
        }
        self.open = now;
    }

    pub fn count(&mut self, out: &mut Vec<Raw>) {
        let header = &self.view.region().header;
        let add = |(calls, pairs): (u64, u64), (_, slot): (u32, &ThreadSlot)| {
            (calls.wrapping_add(slot.calls.load(Relaxed)), pairs.wrapping_add(slot.pairs.load(Relaxed)))
        };
        let counts = self.threads().fold((header.calls.load(Relaxed), header.pairs.load(Relaxed)), add);
        if std::mem::replace(&mut self.counts, counts) != counts {
            out.push(Raw::Counts { calls: counts.0, pairs: counts.1 });
        }
    }

    /// What a dead process never got to record: its open pushes, and the call in which it crashed.
    pub fn autopsy(&self, ending: Ending, out: &mut Vec<Raw>) {
        let crashed = matches!(ending, Ending::Signalled(libc::SIGSEGV | libc::SIGBUS | libc::SIGILL));
        for (tid, slot) in self.threads() {
            let call = Record { tid, kind: kind::CALL, time: super::now(), ..Record::default() };
            for Entry { context, site, hook } in open_pushes(slot) {
                let mut args = [0; ARGS];
                args[0] = context;
                out.push(Raw::Record(Record { hook, site, args, ..call }));
            }
            if let Some(hook) =
                slot.inside.load(Relaxed).checked_sub(1).and_then(|hook| u16::try_from(hook).ok()).filter(|_| crashed)
            {
                let args = slot.args.each_ref().map(|arg| arg.load(Relaxed));
                out.push(Raw::Record(Record { hook, args, result: Code::NEVER_RETURNED.0, ..call }));
            }
        }
    }

    /// How the process ended, if it told its exit handlers.
    pub fn ending(&self) -> Ending {
        self.view
            .region()
            .header
            .exit_status
            .load(Relaxed)
            .checked_sub(1)
            .map_or(Ending::Unknown, |status| Ending::Exited(status as u8 as i32))
    }
}
