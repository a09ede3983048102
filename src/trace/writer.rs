//! Writes a trace in the newest version.

use super::{MAGIC, VERSION, v2};
use crate::event::Event;
use std::io::{self, Write};

const BLOCK_BYTES: usize = 256 << 10;

pub struct Writer<W: Write> {
    out: W,
    encoder: v2::Encoder,
}

pub fn write_header(out: &mut impl Write, version: u32) -> io::Result<()> {
    out.write_all(&[&MAGIC[..], &version.to_le_bytes()].concat())
}

pub fn write_block(out: &mut impl Write, block: &[u8]) -> io::Result<()> {
    let packed = lz4_flex::compress_prepend_size(block);
    let length = packed.len() as u32;
    let checksum = crc32fast::hash(&packed);
    out.write_all(&[&length.to_le_bytes()[..], &checksum.to_le_bytes(), &packed].concat())
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Writer<W>> {
        write_header(&mut out, VERSION)?;
        Ok(Writer { out, encoder: v2::Encoder::default() })
    }

    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        self.encoder.push(event);
        if self.encoder.block_len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes what has been pushed, so that it survives our own death.
    pub fn flush(&mut self) -> io::Result<()> {
        let block = self.encoder.take_block();
        if block.is_empty() { Ok(()) } else { write_block(&mut self.out, &block) }
    }

    /// Ends the trace with an empty block, by which a reader knows that it is whole.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.out.write_all(&[0; 8])?;
        self.out.flush()
    }
}
