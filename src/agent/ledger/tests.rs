//! The totals in the region against a plain list of what is alive.

use super::{Books, Buffer, Ledger, Whose};
use crate::calls::Purpose;
use crate::region::Shared;
use crate::wire::{News, Region, Site, Source, Total};
use crate::writer::Writer;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;

const MIB: u64 = 1 << 20;

fn whose(line: u32, purpose: Purpose) -> Whose {
    let source = Source { hook: 0, site: Site { native: line, python: 0 } };
    Whose { source, device: 0, context: Total::PRIMARY, purpose }
}

/// What a reader finds in the region's table, by line.
fn published(books: &mut Books, region: &'static Region) -> BTreeMap<u32, Total> {
    books.accounts.publish(&mut Writer::lock(region, &AtomicBool::new(false)), 1);
    let mut totals = BTreeMap::new();
    for record in region.used_totals().iter().filter_map(|cell| cell.load()) {
        let News::Total { source, total } = record.news else { panic!("{record:?}") };
        assert_eq!(totals.insert(source.site.native, total), None);
    }
    totals
}

#[test]
fn mapped_memory_is_held_until_it_is_both_released_and_unmapped() {
    let region = Shared::create().unwrap().region;
    let ledger = Ledger::new(region, region.totals.len());
    let books = &mut *ledger.lock().unwrap();
    let account = books.accounts.open(whose(1, Purpose::Mapped)).unwrap();
    books.mappings.create(&mut books.accounts, account, 0x77, 4 * MIB);
    books.mappings.map(0x1000_0000, 4 * MIB, 0x77);
    let serial = books.mappings.serial(0x77).unwrap();
    books.mappings.release(&mut books.accounts, serial);
    assert_eq!(published(books, region)[&1].held, 4 * MIB);
    books.mappings.unmap(&mut books.accounts, 0x0f00_0000, 64 * MIB);
    assert_eq!(published(books, region), BTreeMap::new());
}

#[test]
fn a_full_table_loses_lines_and_never_bytes() {
    let region = Shared::create().unwrap().region;
    let ledger = Ledger::new(region, 260);
    let books = &mut *ledger.lock().unwrap();
    for line in 1..=10 {
        let account = books.accounts.open(whose(line, Purpose::Mapped)).unwrap();
        books.accounts.add(account, MIB);
    }
    let totals = published(books, region);
    assert!(books.accounts.has_lost_sites);
    assert_eq!(totals[&0].bytes, 6 * MIB);
    assert_eq!(totals.values().map(|total| total.bytes).sum::<u64>(), 10 * MIB);
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    /// A step allocates at one of several addresses 1.5 MiB apart, or frees what is there.
    #[test]
    fn each_line_has_its_live_bytes_and_every_block_is_paid_for_once(
        steps in prop::collection::vec((0..12u64, 1..4u32, 1..=3 * MIB / 2), 0..60),
    ) {
        let region = Shared::create().unwrap().region;
        let ledger = Ledger::new(region, region.totals.len());
        let books = &mut *ledger.lock().unwrap();
        let mut live: BTreeMap<u64, (u32, u64)> = BTreeMap::new();
        for (place, line, bytes) in steps {
            let address = (1 << 40) + place * 3 * MIB / 2;
            if live.remove(&address).is_some() {
                let buffer = books.buffers.take(address).unwrap();
                books.buffers.subtract(&mut books.accounts, buffer);
            } else {
                let account = books.accounts.open(whose(line, Purpose::Buffers)).unwrap();
                books.buffers.add(&mut books.accounts, Buffer { address, bytes, account, made: 0 });
                live.insert(address, (line, bytes));
            }
            let totals = published(books, region);
            for line in 1..4 {
                let expected: u64 = live.values().filter(|(own, _)| *own == line).map(|(_, bytes)| bytes).sum();
                prop_assert_eq!(totals.get(&line).map_or(0, |total| total.bytes), expected);
            }
            let mut blocks = BTreeSet::new();
            for (address, (_, bytes)) in &live {
                blocks.extend(address / (2 * MIB)..=(address + bytes - 1) / (2 * MIB));
            }
            prop_assert_eq!(totals.values().map(|total| total.held).sum::<u64>(), blocks.len() as u64 * 2 * MIB);
        }
    }
}
