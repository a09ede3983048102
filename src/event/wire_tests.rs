//! Records survive a ring, whatever their length, and what a slow reader misses is counted.
#![allow(unsafe_code)]

use super::wire::{ARGS, Invocation, News, Outcome, PrimaryState, Record, Ring, Site, Source};
use proptest::prelude::*;

const CELLS: usize = 64;

fn empty_ring() -> Box<Ring<CELLS>> {
    // SAFETY: a ring is all atomic integers, for which zero is valid.
    Box::new(unsafe { std::mem::zeroed() })
}

fn call(word: u64) -> News<'static> {
    let source = Source { hook: word as u16, site: Site::unpack(word) };
    let outcome = Outcome { result: word as u32, driver_says: (word >> 32) as u32 };
    News::Returned { call: Invocation { source, args: [word; ARGS] }, outcome, began: !word }
}

fn any_news() -> impl Strategy<Value = News<'static>> {
    prop_oneof![
        Just(News::ThreadEnded),
        any::<u64>().prop_map(call),
        any::<Option<u32>>()
            .prop_map(|refcount| News::Primary { state: PrimaryState { refcount, ..Default::default() } }),
        prop::collection::vec(any::<u64>(), 0..60).prop_map(|list| News::Stack { contexts: list.into() }),
        prop::collection::vec(any::<u8>(), 0..600).prop_map(|bytes| News::Test { value: bytes.into() }),
    ]
}

#[test]
fn the_widest_call_takes_one_cell() {
    let ring = empty_ring();
    ring.append(&Record { sequence: 0, time: 1, tid: 2, news: call(u64::MAX) });
    let mut next = 0;
    assert_eq!(ring.read(&mut next, 1).records.len(), 1);
    assert_eq!(next, 1);
}

#[test]
fn a_record_that_is_not_yet_numbered_is_left_for_the_next_read() {
    let ring = empty_ring();
    let record = Record { sequence: 0, time: 1, tid: 2, news: News::Test { value: vec![7; 500].into() } };
    ring.append(&record);
    let mut next = 0;
    assert_eq!(ring.read(&mut next, 0).records, []);
    assert_eq!(ring.read(&mut next, 1).records, [record]);
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_reader_gets_the_newest_records_whole_and_is_told_of_any_loss(
        bursts in prop::collection::vec(prop::collection::vec(any_news(), 0..50), 1..5),
    ) {
        let ring = empty_ring();
        let mut next = 0;
        let mut sequence = 0;
        for burst in bursts {
            let mut written = Vec::new();
            for news in burst {
                let record = Record { sequence, time: sequence * 3, tid: 7, news };
                ring.append(&record);
                written.push(record);
                sequence += 1;
            }
            let batch = ring.read(&mut next, sequence);
            prop_assert!(written.ends_with(&batch.records));
            prop_assert_eq!(batch.lost == 0, batch.records.len() == written.len());
            prop_assert_eq!(batch.records.is_empty(), written.is_empty());
        }
    }
}
