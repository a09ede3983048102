//! Uploads from pinned memory that may still be pending. The host's write to such memory makes no call, so it is
//! noticed by the bytes having changed.

use crate::hash::mix;
use crate::streams::Streams;
use crate::wire::Point;
use std::ops::Range;

/// Past this many, the oldest is no longer watched.
const MOST: usize = 256;
/// Of each upload so many words are compared: that many at its start, and as many spread over all of it.
const WORDS: u64 = 64;

struct Upload {
    source: Range<u64>,
    digest: u64,
    point: Point,
}

#[derive(Default)]
pub struct Uploads {
    pending: Vec<Upload>,
    /// What may change host memory in stream order, and so is no race: downloads, and host functions with every address.
    writers: Vec<(Range<u64>, Point)>,
    /// There have been more of those than were kept, so no upload is watched any more.
    has_lost_writers: bool,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// # Safety
/// The range is pinned, and so mapped.
unsafe fn digest(range: &Range<u64>) -> u64 {
    let bytes = range.end - range.start;
    let Some(last) = bytes.checked_sub(size_of::<u64>() as u64) else {
        // SAFETY: as the caller promises.
        return range
            .clone()
            .fold(0, |hash, address| mix(hash, unsafe { (address as *const u8).read_volatile() }.into()));
    };
    let at_start = (0..WORDS).map(|word| last.min(word * size_of::<u64>() as u64));
    let spread = (1..=WORDS).map(|word| last / WORDS * word).chain([last]);
    // SAFETY: as the caller promises. Another thread may be writing there, which can only change the answer.
    let word = |offset| u64::from_ne_bytes(unsafe { ((range.start + offset) as *const [u8; 8]).read_volatile() });
    at_start.chain(spread).fold(0, |hash, offset| mix(hash, word(offset)))
}

impl Uploads {
    /// # Safety
    /// The source is pinned, and `forget` is called before it is unpinned.
    pub unsafe fn watch(&mut self, source: Range<u64>, point: Point) {
        if self.has_lost_writers || self.writers.iter().any(|(written, _)| overlap(written, &source)) {
            return;
        }
        self.pending.retain(|upload| upload.source != source);
        if self.pending.len() >= MOST {
            self.pending.remove(0);
        }
        // SAFETY: as the caller promises.
        self.pending.push(Upload { digest: unsafe { digest(&source) }, source, point });
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        self.pending.retain(|upload| !overlap(&upload.source, range));
    }

    /// Work up to `point` writes this range of the host's memory.
    pub fn expect_write(&mut self, range: Range<u64>, point: Point) {
        self.forget(&range);
        self.writers.retain(|(other, earlier)| *other != range || earlier.stream != point.stream);
        self.has_lost_writers |= self.writers.len() >= 16 * MOST;
        if !self.has_lost_writers {
            self.writers.push((range, point));
        }
    }

    /// Takes out the uploads in a range whose source has changed, and returns those sources.
    pub fn take_changed(&mut self, range: &Range<u64>) -> Vec<Range<u64>> {
        // SAFETY: each is still pinned, as `watch` was promised.
        let has_changed =
            |upload: &mut Upload| overlap(&upload.source, range) && unsafe { digest(&upload.source) } != upload.digest;
        self.pending.extract_if(.., has_changed).map(|upload| upload.source).collect()
    }

    pub fn drop_finished(&mut self, streams: &Streams) {
        self.pending.retain(|upload| !streams.has_finished(upload.point));
        self.writers.retain(|(_, point)| !streams.has_finished(*point));
    }
}
