//! A watched process can write anything to its region. Reading it must never panic or hang.

use super::decode;
use super::pump::Item;
use super::region::View;
use super::tap::Tap;
use crate::diagnose::Study;
use crate::event::wire::{self, Record, Region, Site};
use crate::event::{Ending, Pid, What};
use crate::report::{Format, Report, Suppressions};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use proptest::prelude::*;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;

fn region_file(version: u64, sealed: bool) -> File {
    let file = File::from(memfd_create("test", MFdFlags::MFD_ALLOW_SEALING).unwrap());
    file.set_len(size_of::<Region>() as u64).unwrap();
    file.write_all_at(&[wire::MAGIC.to_le_bytes(), version.to_le_bytes()].concat(), 0).unwrap();
    if sealed {
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK)).unwrap();
    }
    file
}

#[test]
fn a_region_that_could_shrink_or_is_of_another_version_is_refused() {
    assert!(View::open(&region_file(wire::VERSION, false)).unwrap().is_none());
    assert!(View::open(&region_file(wire::VERSION + 1, true)).err().unwrap().to_string().contains("another version"));
}

const NAMES: &str = "\0cuDevicePrimaryCtxRetain\0cuDevicePrimaryCtxReset\0cuCtxCreate_v4\0cuCtxDestroy_v2\0cuCtxSetCurrent\0cuMemAllocPitch_v2\0cuMemFree_v2\0cuLaunchKernel\0cuGreenCtxCreate\0\x1b[2J\0";

fn word() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0u64..6, 1 => Just(u64::MAX), 1 => Just(1 << 63), 1 => any::<u64>()]
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn any_content_is_survived(
        records in prop::collection::vec((prop_oneof![Just(1u16), 0u16..17], 0u16..12, prop::array::uniform11(word()), word()), 0..60),
        scribbles in prop::collection::vec((2u64..900, word()), 0..20),
        nodes in prop::collection::vec((0u32..6, any::<u32>()), 6),
        head in prop::option::weighted(0.2, word()),
    ) {
        let file = region_file(wire::VERSION, true);
        let view = View::open(&file).unwrap().unwrap();
        let region = view.region();
        region.text.iter().zip(NAMES.bytes()).for_each(|(cell, byte)| cell.store(byte, Relaxed));
        region.hooks.iter().zip(NAMES.match_indices('\0')).for_each(|(cell, (at, _))| cell.store(at as u32 + 1, Relaxed));
        for (node, (caller, place)) in region.nodes.iter().zip(nodes) {
            node.caller.store(caller, Relaxed);
            node.file.store(place % 300, Relaxed);
            node.function.store(place, Relaxed);
        }
        for (sequence, (kind, hook, args, other)) in (0..).zip(&records) {
            let record = Record { sequence, time: *other, tid: *other as u32 % 3, kind: *kind, hook: *hook, result: [0, 0, 0, 1, 201, 700][*other as usize % 6], site: Site::unpack(*other), args: *args };
            record.store(&region.lifecycle.records[sequence as usize]);
        }
        region.lifecycle.head.store(head.unwrap_or(records.len() as u64), Relaxed);
        region.header.sequence.store(u64::MAX, Relaxed);
        scribbles.iter().for_each(|(at, value)| file.write_all_at(&value.to_le_bytes(), at * 8).unwrap());

        let (mut tap, mut raw) = (Tap::new(view), Vec::new());
        tap.drain(false, &mut raw);
        tap.look_at_stacks(&mut raw);
        tap.drain(true, &mut raw);
        tap.autopsy(Ending::Signalled(libc::SIGSEGV), &mut raw);
        tap.count(&mut raw);
        let ((items, backlog), (sink, events)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        for item in [Item::Tapped { parent: None, view: tap.view.clone() }, Item::Raw(raw), Item::Event(What::Ended(Ending::Unknown))] {
            items.send((Pid(1), item)).unwrap();
        }
        drop(items);
        decode::run(&backlog, Box::new(move |batch| sink.send(batch).unwrap()));
        let mut study = Study::new(1 << 20);
        events.iter().flatten().for_each(|event| study.push(&event));
        let report = Report::new(&study, &Suppressions::default(), None, Vec::new());
        for format in [Format::Text, Format::Json, Format::Junit] {
            prop_assert!(!report.render(format).contains('\x1b'));
        }
    }
}
