//! Which bytes a kernel has written, judged from memory as it was before and after.

/// The strides that are tried, in bytes: those of an element, and of a few interleaved columns.
const STRIDES: [usize; 5] = [1, 2, 4, 8, 16];
/// A pattern must repeat this often.
const FEWEST_ELEMENTS: usize = 4;
/// An element is looked at in words of at most this many bytes. Writing 1.0 over 0.0 changes only some of its bytes.
const WORD: usize = 4;

/// Offsets count from the address that the kernel was given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// The first word that has changed.
    pub start: u64,
    pub run: Option<Run>,
}

/// From the start up to `end`, one word in every `stride` bytes has changed, with no exception.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub end: u64,
    pub stride: u8,
}

/// Whether the word at `lane` has changed in each of these elements.
///
/// One and the same byte of it must also have changed nearly always. Otherwise a channel of three-byte pixels, which
/// changes some byte of every word, would pass for all of them.
pub fn is_dense(before: &[u8], after: &[u8], stride: usize, lane: usize) -> bool {
    let word = lane..lane + stride.min(WORD);
    let mut changes_by_byte = [0; WORD];
    for (old, new) in before.chunks_exact(stride).zip(after.chunks_exact(stride)) {
        if old[word.clone()] == new[word.clone()] {
            return false;
        }
        for (count, at) in changes_by_byte.iter_mut().zip(word.clone()) {
            *count += usize::from(old[at] != new[at]);
        }
    }
    changes_by_byte.iter().any(|count| count * 10 >= before.len() / stride * 9)
}

/// None if nothing has changed.
pub fn compare(before: &[u8], after: &[u8]) -> Option<Change> {
    if before == after {
        return None;
    }
    let first = before.iter().zip(after).position(|(old, new)| old != new)?;
    let last = before.iter().zip(after).rposition(|(old, new)| old != new)?;
    for stride in STRIDES {
        let elements = first / stride * stride..(last / stride + 1) * stride;
        let start = first / stride.min(WORD) * stride.min(WORD);
        let fits = elements.end <= before.len() && elements.len() >= FEWEST_ELEMENTS * stride;
        if fits && is_dense(&before[elements.clone()], &after[elements.clone()], stride, start % stride) {
            let run = Run { end: elements.end as u64, stride: stride as u8 };
            return Some(Change { start: start as u64, run: Some(run) });
        }
    }
    Some(Change { start: (first / WORD * WORD) as u64, run: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is found when the floats that `is_written` picks, of 256, go from 0 to 1.
    fn floats(is_written: impl Fn(usize) -> bool) -> Option<(u64, Option<(u64, u8)>)> {
        let after: Vec<u8> = (0..256).flat_map(|at| f32::from(is_written(at)).to_le_bytes()).collect();
        let change = compare(&[0; 1024], &after)?;
        Some((change.start, change.run.map(|run| (run.end, run.stride))))
    }

    #[test]
    fn a_whole_tensor_a_half_and_a_column_each_have_their_own_run() {
        assert_eq!(floats(|_| true), Some((0, Some((1024, 4)))));
        assert_eq!(floats(|at| at >= 128), Some((512, Some((1024, 4)))));
        assert_eq!(floats(|at| at % 2 == 1), Some((4, Some((1024, 8)))));
        assert_eq!(floats(|_| false), None);
    }

    #[test]
    fn what_has_gaps_is_no_run() {
        assert_eq!(floats(|at| at % 31 != 30), Some((0, None)));
        assert_eq!(floats(|at| at % 3 == 0), Some((0, None)));
        let red: Vec<u8> = (0..960).map(|at| u8::from(at % 3 == 0)).collect();
        assert_eq!(compare(&[0; 960], &red).unwrap().run, None);
    }
}
