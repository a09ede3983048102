//! Events as bytes, to keep the past small in memory. It is no file format, and changes with `What`.

use super::{Event, Origin, Pid, Span, Tid, What};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Numbers shared values by identity, from 0.
#[derive(Clone)]
pub struct Table<T> {
    /// Holding the values keeps their addresses from being reused.
    pub values: Vec<Arc<T>>,
    numbers: FxHashMap<usize, u32>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { values: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T> Table<T> {
    pub fn number(&mut self, value: &Arc<T>) -> u32 {
        *self.numbers.entry(Arc::as_ptr(value) as usize).or_insert_with(|| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }

    /// One more than the value's number, or 0 for none.
    pub fn number_or_zero(&mut self, value: Option<&Arc<T>>) -> u32 {
        match value {
            Some(value) => self.number(value) + 1,
            None => 0,
        }
    }
}

/// A run of encoded events.
#[derive(Clone, Default)]
pub struct Packer {
    pub bytes: Vec<u8>,
    time: u64,
}

impl Packer {
    pub fn push(&mut self, event: &Event, origins: &mut Table<Origin>) {
        let origin = origins.number_or_zero(event.origin.as_ref());
        let elapsed = event.time.wrapping_sub(self.time) as i64;
        self.time = event.time;
        let record = (elapsed, event.pid, event.tid, origin, event.span.offsets(event.time), &event.what);
        postcard::serialize_with_flavor(&record, Append(&mut self.bytes)).expect("a vector takes any event");
    }
}

/// Appends byte by byte. Postcard's own writers call `memcpy` for each number, which costs more than its few bytes.
pub struct Append<'a>(pub &'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The events that a `Packer` took.
pub struct Unpacker<'a> {
    bytes: &'a [u8],
    origins: &'a [Arc<Origin>],
    time: u64,
}

impl Packer {
    pub fn unpack<'a>(&'a self, origins: &'a Table<Origin>) -> Unpacker<'a> {
        Unpacker { bytes: &self.bytes, origins: &origins.values, time: 0 }
    }
}

impl Iterator for Unpacker<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let (record, rest) = postcard::take_from_bytes(self.bytes).ok()?;
        let (elapsed, pid, tid, origin, offsets, what): (i64, Pid, Tid, usize, _, What) = record;
        self.bytes = rest;
        self.time = self.time.wrapping_add_signed(elapsed);
        let origin = if origin == 0 { None } else { Some(self.origins[origin - 1].clone()) };
        Some(Event { time: self.time, pid, tid, origin, span: Span::from_offsets(self.time, offsets), what })
    }
}
