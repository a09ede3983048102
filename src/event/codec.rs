//! Events as bytes, with their origins as numbers in a table that travels separately.

use super::{Event, Origin, Pid, Tid, What};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Numbers shared values by identity, from 0.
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
}

/// A run of encoded events.
#[derive(Default)]
pub struct Packer {
    pub bytes: Vec<u8>,
    time: u64,
}

impl Packer {
    pub fn push(&mut self, event: &Event, origins: &mut Table<Origin>) {
        let origin = event.origin.as_ref().map_or(0, |origin| origins.number(origin) + 1);
        let elapsed = event.time.wrapping_sub(self.time) as i64;
        self.time = event.time;
        let record = (elapsed, event.pid, event.tid, origin, &event.what);
        postcard::serialize_with_flavor(&record, Append(&mut self.bytes)).expect("a vector takes any event");
    }
}

/// Appends byte by byte. Postcard's own writers call `memcpy` for each number, which costs more than its few bytes.
struct Append<'a>(&'a mut Vec<u8>);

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

#[derive(Debug)]
pub struct Malformed;

pub fn unpack<'a>(
    mut bytes: &'a [u8],
    origins: &'a [Arc<Origin>],
) -> impl Iterator<Item = Result<Event, Malformed>> + 'a {
    let mut time = 0u64;
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let record = postcard::take_from_bytes::<(i64, Pid, Tid, u32, What)>(bytes);
        let Ok(((elapsed, pid, tid, origin, what), rest)) = record else {
            bytes = &[];
            return Some(Err(Malformed));
        };
        bytes = rest;
        time = time.wrapping_add(elapsed as u64);
        let origin = origin.checked_sub(1).map(|at| origins.get(at as usize).cloned().ok_or(Malformed));
        Some(origin.transpose().map(|origin| Event { time, pid, tid, origin, what }))
    })
}
