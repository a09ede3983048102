//! Fills a region from arbitrary bytes, as a watched process could, and reads it.

use super::decode;
use super::poller::Item;
use super::reader::Reader;
use super::region::View;
use super::sampler::Sampler;
use crate::event::order::{Access, OnStream, Step};
use crate::event::wire::{
    self, Invocation, News, Outcome, Placement, PrimaryState, Record, Region, Site, Source, Total,
};
use crate::event::{Ending, Event, Pid, What};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

const NAMES: &str = "\0cuDevicePrimaryCtxRetain\0cuDevicePrimaryCtxReset\0cuCtxCreate_v4\0cuCtxDestroy_v2\0cuCtxSetCurrent\0\
    cuMemAllocPitch_v2\0cuMemFree_v2\0cuLaunchKernel\0cuGreenCtxCreate\0cuCtxPushCurrent_v2\0cuCtxPopCurrent_v2\0\
    cuDevicePrimaryCtxRelease_v2\0cuMemcpy2D_v2\0cuCtxFromGreenCtx\0cuModuleLoad\0cuCtxDetach\0cuInit\0\
    cuStreamSynchronize\0\x1b[2J\0";
/// The places that are scribbled on: the header after its version, and the start of each table.
const TABLES: [usize; 13] = [
    offset_of!(Region, pools),
    offset_of!(Region, paths),
    offset_of!(Region, header.pools),
    offset_of!(Region, streams),
    offset_of!(Region, totals),
    offset_of!(Region, header.state),
    offset_of!(Region, devices),
    offset_of!(Region, threads),
    offset_of!(Region, contexts),
    offset_of!(Region, references),
    offset_of!(Region, nodes),
    offset_of!(Region, lifecycle),
    offset_of!(Region, detail),
];

fn region_file(version: u64, sealed: bool) -> File {
    let file = File::from(memfd_create("fuzz", MFdFlags::MFD_ALLOW_SEALING).unwrap());
    file.set_len(size_of::<Region>() as u64).unwrap();
    file.write_all_at(&[wire::MAGIC.to_le_bytes(), version.to_le_bytes()].concat(), 0).unwrap();
    if sealed {
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK)).unwrap();
    }
    file
}

/// Mostly small, so that handles meet again, and sometimes at the edge of a width.
fn word(byte: u8) -> u64 {
    match byte {
        0..128 => u64::from(byte % 6),
        128..192 => 1 << (byte % 64),
        _ => u64::MAX >> (byte % 64),
    }
}

fn record(sequence: u64, [kind, hook, result, site, args @ ..]: [u8; 12]) -> Record<'static> {
    let source = Source { hook: u16::from(hook % 20), site: Site::unpack(word(site)) };
    let call = Invocation { source, args: std::array::from_fn(|at| word(args[at % args.len()])) };
    let outcome = Outcome { result: [0, 0, 0, 0, 1, 4, 201, 700][usize::from(result % 8)], driver_says: 0 };
    let [a, b, c, d, e, f, g, _] = args.map(word);
    let device = b as u32;
    let stream = OnStream { handle: a, context: b };
    let refcount = d.try_into().ok();
    let total = Total { id: a, device, context: c, purpose: d as u8, bytes: e, held: f, count: g };
    let news = match if kind < 128 { 0 } else { kind % 35 } {
        0 => News::Returned { call, outcome, began: word(hook) },
        1 => News::Untimed { call },
        2 => News::Began { call },
        3 => News::Ended { beginning: a, hook: source.hook, outcome },
        4 => News::Top { context: a },
        5 => News::Stack { contexts: call.args[..a as usize % call.args.len()].to_vec().into() },
        6 => News::Primary { state: PrimaryState { device, handle: a, active: c != 0, flags: e as u32, refcount } },
        7 => News::Context { context: a, device },
        8 => News::Devices,
        9 => News::Total { source, total },
        10 => News::ThreadStarted { name: [a, b] },
        11 => News::ThreadEnded,
        12 => News::Forked { parent: device, site: source.site },
        13 => News::OpenPush { push: Placement { context: a, source }, is_lowest: b == 0 },
        14 => News::ExitBegan,
        15 => News::ShutDown,
        16 => News::Synced,
        17 => News::RecalledLaunch { source },
        18 => News::MoreLaunches,
        19 => News::InCallback,
        20 => News::Collecting,
        21 => News::ErrorRead { source, code: a as u32, calls_since: b },
        22 => News::Variable { source, which: a as u8, was: refcount, now: Some(device) },
        23 => News::Paths { rows: call.args.to_vec().into(), is_whole: a == 0 },
        24 => News::PoolRefused { source, device, bytes: c },
        25 => News::PoolServed { source, bytes: c },
        26 => News::PoolStopped { source: (a != 0).then_some(source), reason: device },
        27 => {
            let accesses =
                vec![Access::range(c, d, e == 0), Access { address: f, writes: g == 0, ..Access::default() }];
            News::Touched { source, stream, kernel: a, graph: g, accesses: accesses.into() }
        }
        28 => News::Step { step: [Step::Record { stream, event: c }, Step::Wait { stream, event: c }][d as usize % 2] },
        29 => News::Step { step: [Step::SyncEvent { event: c }, Step::Renew { address: c, bytes: e }][d as usize % 2] },
        30 => [News::WorkBegins, News::WorkEnds][a as usize % 2].clone(),
        31 => News::HostWrote { source, address: a, bytes: b },
        32 => News::Block { source, address: a, bytes: (c != 0).then_some(b) },
        33 => News::GraphNames { graph: a, addresses: vec![b, c].into() },
        _ => News::Test { value: args.repeat(hook.into()).into() },
    };
    Record { sequence, time: word(site), tid: u32::from(result >> 6), news }
}

/// Each twelve bytes are a record, a stray write or a look by the reader.
pub fn events(bytes: &[u8]) -> Vec<Event> {
    let file = region_file(wire::VERSION, true);
    let mut reader = Reader::new(View::open(&file).unwrap().unwrap());
    let mut raw = Vec::new();
    let view = reader.view.clone();
    let region = view.region();
    for (cell, byte) in region.text.iter().zip(NAMES.bytes()) {
        cell.store(byte, Relaxed);
    }
    for (cell, (at, _)) in region.hooks.iter().zip(NAMES.match_indices('\0')) {
        cell.store(at as u32 + 1, Relaxed);
    }
    let mut sampler = Sampler::new(false);
    let mut now = 0;
    for chunk in bytes.as_chunks::<12>().0 {
        match *chunk {
            [250..=255, ..] => {
                reader.drain(false, &mut raw);
                reader.look_at_stacks(&mut raw);
                now += 30_000_000;
                sampler.look(&view, now, &mut raw);
                sampler.announce(&view, true, &mut raw);
                sampler.flush(&view, &mut raw);
                sampler.pools.sample(&view, now, &mut raw);
            }
            [220..250, table, at, low, high, ..] => {
                let place = TABLES[usize::from(table) % TABLES.len()] + 8 * usize::from(at);
                file.write_all_at(&(word(low) | word(high) << 32).to_le_bytes(), place as u64).unwrap();
            }
            _ => region.lifecycle.append(&record(region.header.sequence.fetch_add(1, Relaxed), *chunk)),
        }
    }
    reader.drain(true, &mut raw);
    reader.read_unrecorded(Ending::Signalled(libc::SIGSEGV), &mut raw);
    reader.count(&mut raw);
    let (items, backlog) = std::sync::mpsc::channel();
    let (sink, events) = std::sync::mpsc::channel();
    for item in [Item::Region { parent: None, view }, Item::Raw(raw), Item::Event(What::Ended(Ending::Unknown))] {
        items.send((Pid::new(1), item)).unwrap();
    }
    drop(items);
    decode::run(&backlog, 0, Box::new(move |batch| sink.send(batch).unwrap()));
    events.iter().flatten().collect()
}

#[test]
fn a_region_that_could_shrink_or_is_of_another_version_is_refused() {
    assert!(View::open(&region_file(wire::VERSION, false)).unwrap().is_none());
    assert!(View::open(&region_file(wire::VERSION + 1, true)).err().unwrap().to_string().contains("another version"));
}

#[test]
fn a_wait_that_ends_while_the_reader_is_stopped_lasts_only_as_long_as_it_was_seen_to() {
    use super::reader::Raw;
    use crate::event::WaitNews;
    const MILLISECOND: u64 = 1_000_000;
    let view = View::open(&region_file(wire::VERSION, true)).unwrap().unwrap();
    let slot = &view.region().threads[0];
    view.region().header.threads.store(1, Relaxed);
    slot.tid.store(1, Relaxed);
    slot.inside.store(1, Relaxed);
    let mut sampler = Sampler::new(false);
    let mut raw = Vec::new();
    for now in [10, 50] {
        sampler.look(&view, now * MILLISECOND, &mut raw);
        sampler.announce(&view, false, &mut raw);
    }
    slot.inside.store(0, Relaxed);
    sampler.look(&view, 3000 * MILLISECOND, &mut raw);
    assert!(matches!(raw.last(), Some(Raw::Wait(ended)) if ended.news == WaitNews::Ended(Some(65_000))));
}
