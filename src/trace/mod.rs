//! The trace file: a header, then checked and compressed blocks of events. See `docs/formats.md`.

mod reader;
mod writer;

pub use reader::read;
pub use writer::Writer;
#[cfg(all(has_agent, any(test, fuzzing)))]
pub use writer::write_block;

use crate::event::{Caller, Frame, Name};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8; 12] = b"\x89ctxtop\0trc\n";
/// Raise it whenever a type that a block holds gains a variant or a field, and keep reading the old.
const VERSION: u32 = 1;
/// No block is larger than this, packed or unpacked.
const LARGEST_BLOCK: usize = 16 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Block<'a> {
    /// The tables of frames and origins start over with this block.
    fresh: bool,
    frames: Vec<Frame>,
    origins: Vec<StoredOrigin>,
    events: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct StoredOrigin {
    call: Name,
    caller: Caller,
    frames: Vec<u32>,
}

#[cfg(test)]
mod tests {
    use super::reader::Ending;
    use super::*;
    use crate::event::{Author, Code, Event, Handle, Op, Origin, Pid, Tid, What};
    use proptest::prelude::*;
    use std::sync::Arc;

    fn sample() -> (Vec<Event>, Vec<u8>) {
        let caller = Caller {
            owner: "torch".into(),
            holder: "torch".into(),
            author: Author::Package,
            inferred: false,
            depth: 0,
        };
        let origin =
            Arc::new(Origin { call: "cuCtxSetCurrent".into(), caller, frames: vec![Arc::new(Frame::default())] });
        let set = |n| What::Call { op: Op::Set { context: Handle(n) }, result: Code::SUCCESS };
        let events: Vec<_> = (0..60)
            .map(|n| Event { time: n * 7, pid: Pid(1), tid: Tid(2), origin: Some(origin.clone()), what: set(n) })
            .collect();
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        for batch in events.chunks(20) {
            batch.iter().for_each(|event| writer.push(event).unwrap());
            writer.flush().unwrap();
        }
        writer.finish().unwrap();
        (events, bytes)
    }

    fn read_all(bytes: &[u8]) -> anyhow::Result<(Vec<Event>, Ending)> {
        let mut events = Vec::new();
        let ending = read(bytes, |event| events.push(event))?;
        Ok((events, ending))
    }

    #[test]
    fn a_trace_reads_back_whole() {
        let (events, bytes) = sample();
        assert_eq!(read_all(&bytes).unwrap(), (events, Ending::Whole));
    }

    #[test]
    fn a_cut_trace_opens_up_to_the_cut_and_says_so() {
        let (events, bytes) = sample();
        for cut in 16..bytes.len() {
            let (read, ending) = read_all(&bytes[..cut]).unwrap();
            assert!(events.starts_with(&read) && ending == Ending::CutOff);
        }
        assert_eq!(read_all(&bytes[..bytes.len() - 1]).unwrap().0, events);
    }

    #[test]
    fn other_files_are_refused_by_name() {
        let (_, mut bytes) = sample();
        bytes[12] = 9;
        assert!(read_all(&bytes).unwrap_err().to_string().contains("version 9"));
        assert!(read_all(b"a: acquire\na: release\n").unwrap_err().to_string().contains("not a ctxtop trace"));
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn damage_is_noticed_and_never_changes_an_event(at in 16usize..1000, flip in 1u8..) {
            let (events, mut bytes) = sample();
            let at = 16 + at % (bytes.len() - 16);
            bytes[at] ^= flip;
            let (read, ending) = read_all(&bytes).unwrap();
            prop_assert!(events.starts_with(&read) && ending != Ending::Whole);
        }

        #[test]
        fn any_block_with_a_right_checksum_is_survived(payload in prop::collection::vec(0u8..24, 0..120)) {
            let mut bytes = sample().1[..16].to_vec();
            let mut block = postcard::to_stdvec(&Block { events: &payload, ..Block::default() }).unwrap();
            if payload.len() % 2 == 0 {
                block = payload.clone();
            }
            writer::write_block(&mut bytes, &block).unwrap();
            let mut study = crate::diagnose::Study::new(1 << 20);
            prop_assert_ne!(read(&bytes[..], |event| study.push(&event)).unwrap(), Ending::Whole);
            study.findings();
        }
    }
}
