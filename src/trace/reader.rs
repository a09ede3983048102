//! Reads a file's header and blocks, and says how much of it could be read.

use super::{LARGEST_BLOCK, MAGIC, Malformed, Tables, VERSION, v1, v2};
use crate::event::Event;
use crate::text;
use anyhow::{Result, bail};
use std::io::{self, Read};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// The trace is whole, but the file goes on after it.
    Followed,
    CutOff,
    Damaged,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Summary {
    pub completeness: Completeness,
    pub events: u64,
    /// Records that only a newer ctxtop knows.
    pub skipped: u64,
}

impl Summary {
    /// What to tell the user about the parts of the file that were not read.
    pub fn warnings(&self) -> Vec<String> {
        let events = text::count(self.events, "event");
        let mut warnings = Vec::new();
        match self.completeness {
            Completeness::Whole => {}
            Completeness::Followed => warnings.push(format!(
                "The file goes on after the trace's end, and only the {events} before that were read. Give each run a file of its own."
            )),
            Completeness::CutOff => {
                warnings.push(format!("The trace is cut off after {events}. What came later is unknown."));
            }
            Completeness::Damaged => {
                warnings.push(format!("The trace is damaged after {events}. What came later is unknown."));
            }
        }
        if self.skipped > 0 {
            let records = text::count(self.skipped, "record");
            warnings.push(format!("Skipped {records} that only a newer ctxtop knows. Upgrade to see the whole trace."));
        }
        warnings
    }
}

/// The next `count` bytes, or None if the file ends first.
fn take(input: &mut impl Read, count: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    input.take(count as u64).read_to_end(&mut bytes)?;
    Ok((bytes.len() == count).then_some(bytes))
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

fn read_version(input: &mut impl Read) -> Result<u32> {
    let header = take(input, MAGIC.len() + 4)?.unwrap_or_default();
    let Some(version) = header.strip_prefix(MAGIC).map(word) else {
        bail!(
            "it is not a ctxtop trace. Record one with `ctxtop run --trace FILE -- CMD`; a script opens with `ctxtop play`"
        );
    };
    if !(1..=VERSION).contains(&version) {
        bail!("it has format version {version}, and this ctxtop reads versions 1 to {VERSION}. Upgrade ctxtop");
    }
    Ok(version)
}

/// The next block, unpacked, or why there is none.
fn next_block(input: &mut impl Read) -> io::Result<Result<Vec<u8>, Completeness>> {
    let Some(head) = take(input, 8)? else { return Ok(Err(Completeness::CutOff)) };
    let length = word(&head) as usize;
    let checksum = word(&head[4..]);
    if (length, checksum) == (0, 0) {
        return Ok(Err(if take(input, 1)?.is_some() { Completeness::Followed } else { Completeness::Whole }));
    }
    if !(4..=LARGEST_BLOCK).contains(&length) {
        return Ok(Err(Completeness::Damaged));
    }
    let Some(packed) = take(input, length)? else { return Ok(Err(Completeness::CutOff)) };
    if crc32fast::hash(&packed) != checksum || word(&packed) as usize > LARGEST_BLOCK {
        return Ok(Err(Completeness::Damaged));
    }
    Ok(lz4_flex::decompress_size_prepended(&packed).or(Err(Completeness::Damaged)))
}

/// Gives `each` every event that can be read. Only a file that is no trace of ours is an error.
pub fn read(mut input: impl Read, mut each: impl FnMut(Event)) -> Result<Summary> {
    let version = read_version(&mut input)?;
    let mut tables = Tables::default();
    let mut events = 0;
    let mut skipped = 0;
    let mut counted = |event| {
        events += 1;
        each(event);
    };
    let completeness = loop {
        let block = match next_block(&mut input)? {
            Ok(block) => block,
            Err(completeness) => break completeness,
        };
        let outcome = match version {
            1 => v1::read_block(&block, &mut tables, &mut counted),
            _ => v2::read_block(&block, &mut tables, &mut skipped, &mut counted),
        };
        if let Err(Malformed) = outcome {
            break Completeness::Damaged;
        }
    };
    Ok(Summary { completeness, events, skipped })
}
