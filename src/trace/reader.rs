use super::{Block, LARGEST_BLOCK, MAGIC, VERSION};
use crate::event::codec::{self, Malformed};
use crate::event::{Event, Frame, Origin};
use anyhow::{Result, bail};
use std::io::Read;
use std::sync::Arc;

/// More memory than a writer's tables ever take before it starts over. A small file can unpack to far more.
const TABLE_BYTES: usize = 1 << 30;
const DEEPEST_STACK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    CutOff,
    Damaged,
}

impl Ending {
    /// What to tell the user, if anything.
    pub fn warning(self, events: u64) -> Option<String> {
        let how = match self {
            Ending::Whole => return None,
            Ending::CutOff => "is cut off",
            Ending::Damaged => "is damaged",
        };
        Some(format!("The trace {how} after {}. What came later is unknown.", crate::text::count(events, "event")))
    }
}

#[derive(Default)]
struct Tables {
    frames: Vec<Arc<Frame>>,
    origins: Vec<Arc<Origin>>,
    bytes: usize,
}

/// Gives `each` every event that can be read. Only a file that is no trace of ours is an error.
pub fn read(mut input: impl Read, mut each: impl FnMut(Event)) -> Result<Ending> {
    let mut take = |count: usize| {
        let mut bytes = Vec::new();
        input
            .by_ref()
            .take(count as u64)
            .read_to_end(&mut bytes)
            .map(|_| Some(bytes).filter(|bytes| bytes.len() == count))
    };
    let word = |bytes: &[u8]| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    match take(MAGIC.len() + 4)?.as_deref().and_then(|header| header.strip_prefix(MAGIC)).map(word) {
        None => bail!(
            "it is not a ctxtop trace. Record one with `ctxtop run --trace FILE -- CMD`; a script opens with `ctxtop play`"
        ),
        Some(VERSION) => {}
        Some(version) => {
            bail!("it has format version {version}, and this ctxtop reads version {VERSION}. Upgrade ctxtop")
        }
    }
    let mut tables = Tables::default();
    loop {
        let Some(head) = take(8)? else { return Ok(Ending::CutOff) };
        let (length, checksum) = (word(&head) as usize, word(&head[4..]));
        if (length, checksum) == (0, 0) {
            return Ok(Ending::Whole);
        }
        if !(4..=LARGEST_BLOCK).contains(&length) {
            return Ok(Ending::Damaged);
        }
        let Some(packed) = take(length)? else { return Ok(Ending::CutOff) };
        if crc32fast::hash(&packed) != checksum
            || word(&packed) as usize > LARGEST_BLOCK
            || tables.unpack(&packed, &mut each).is_err()
        {
            return Ok(Ending::Damaged);
        }
    }
}

impl Tables {
    fn unpack(&mut self, packed: &[u8], each: &mut impl FnMut(Event)) -> Result<(), Malformed> {
        let bytes = lz4_flex::decompress_size_prepended(packed).map_err(|_| Malformed)?;
        let block: Block<'_> = postcard::from_bytes(&bytes).map_err(|_| Malformed)?;
        if block.fresh {
            *self = Tables::default();
        }
        let stacks = block.origins.iter().map(|origin| size_of::<Origin>() + size_of::<usize>() * origin.frames.len());
        self.bytes +=
            bytes.len() - block.events.len() + block.frames.len() * size_of::<Frame>() + stacks.sum::<usize>();
        if self.bytes > TABLE_BYTES {
            return Err(Malformed);
        }
        self.frames.extend(block.frames.into_iter().map(Arc::new));
        for stored in block.origins {
            let frames = stored.frames.iter().take(DEEPEST_STACK).map(|at| self.frames.get(*at as usize).cloned());
            let frames = frames.collect::<Option<_>>().ok_or(Malformed)?;
            self.origins.push(Arc::new(Origin { call: stored.call, caller: stored.caller, frames }));
        }
        codec::unpack(block.events, &self.origins).try_for_each(|event| event.map(&mut *each))
    }
}

#[test]
fn tables_that_outgrow_their_bound_are_damage() {
    let block = Block { frames: vec![Frame::default(); 100], ..Block::default() };
    let packed = lz4_flex::compress_prepend_size(&postcard::to_stdvec(&block).unwrap());
    let mut tables = Tables { bytes: TABLE_BYTES - 150 * size_of::<Frame>(), ..Tables::default() };
    assert!(tables.unpack(&packed, &mut drop).is_ok() && tables.unpack(&packed, &mut drop).is_err());
}
