use super::{Block, MAGIC, StoredOrigin, VERSION};
use crate::event::codec::{Packer, Table};
use crate::event::{Event, Frame, Origin};
use std::io::{self, Write};

const BLOCK_BYTES: usize = 256 << 10;
/// New origins in one block. With the longest stacks, this keeps it under the reader's limit.
const BLOCK_ORIGINS: usize = 16;
/// Past this many origins the tables start over, so that neither side's memory grows for ever.
const TABLE_ORIGINS: usize = 100_000;

pub struct Writer<W: Write> {
    out: W,
    events: Packer,
    origins: Table<Origin>,
    frames: Table<Frame>,
    written_origins: usize,
}

pub fn write_block(out: &mut impl Write, block: &[u8]) -> io::Result<()> {
    let packed = lz4_flex::compress_prepend_size(block);
    out.write_all(
        &[&(packed.len() as u32).to_le_bytes()[..], &crc32fast::hash(&packed).to_le_bytes(), &packed].concat(),
    )
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Writer<W>> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Writer {
            out,
            events: Packer::default(),
            origins: Table::default(),
            frames: Table::default(),
            written_origins: 0,
        })
    }

    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        self.events.push(event, &mut self.origins);
        let full =
            self.events.bytes.len() >= BLOCK_BYTES || self.origins.values.len() - self.written_origins >= BLOCK_ORIGINS;
        if full { self.flush() } else { Ok(()) }
    }

    /// Writes what has been pushed, so that it survives our own death.
    pub fn flush(&mut self) -> io::Result<()> {
        let events = std::mem::take(&mut self.events).bytes;
        if events.is_empty() {
            return Ok(());
        }
        let written_frames = self.frames.values.len();
        let store = |origin: &std::sync::Arc<Origin>| StoredOrigin {
            call: origin.call.clone(),
            caller: origin.caller.clone(),
            frames: origin.frames.iter().map(|frame| self.frames.number(frame)).collect(),
        };
        let origins = self.origins.values[self.written_origins..].iter().map(store).collect();
        let frames = self.frames.values[written_frames..].iter().map(|frame| (**frame).clone()).collect();
        let block = Block { fresh: self.written_origins == 0, frames, origins, events: &events };
        write_block(&mut self.out, &postcard::to_stdvec(&block).map_err(io::Error::other)?)?;
        if self.origins.values.len() >= TABLE_ORIGINS {
            (self.origins, self.frames) = Default::default();
        }
        self.written_origins = self.origins.values.len();
        Ok(())
    }

    /// Ends the trace with an empty block, by which a reader knows that it is whole.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.out.write_all(&[0; 8])?;
        self.out.flush()
    }
}
