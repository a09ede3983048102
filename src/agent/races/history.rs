//! Tells when a loop repeats itself exactly, so that work which was in order last time need not be asked about again.

use crate::hash::{self, Map, mix};

const MOST_LINES: usize = 4096;

/// A place in the sequence of all work and all steps that order it. Two places give the hash of what lies between.
#[derive(Clone, Copy, Default)]
struct Place {
    count: u64,
    sum: u64,
    /// Each call's hash counts as often as its number, so the order of the calls matters.
    weighted: u64,
}

#[derive(Default)]
pub struct History {
    now: Place,
    /// For each line, where it was last met, and the hash of the turn that ended there.
    turns: Map<u64, (Place, u64)>,
}

impl History {
    pub fn add(&mut self, call: u64) {
        self.now.count += 1;
        self.now.sum = self.now.sum.wrapping_add(call);
        self.now.weighted = self.now.weighted.wrapping_add(call.wrapping_mul(self.now.count));
    }

    /// Ends a turn at a line, and returns the hash of all that has happened in its last two turns.
    pub fn end_turn(&mut self, line: u64) -> u64 {
        let (start, earlier) = self.turns.get(&line).copied().unwrap_or_default();
        let sum = self.now.sum.wrapping_sub(start.sum);
        let weighted = self.now.weighted.wrapping_sub(start.weighted).wrapping_sub(sum.wrapping_mul(start.count));
        let turn = mix(mix(0, sum), weighted);
        hash::cache(&mut self.turns, MOST_LINES, line, (self.now, turn));
        mix(mix(0, earlier), turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_is_known_again_only_if_it_and_the_one_before_had_the_same_calls_in_the_same_order() {
        let mut history = History::default();
        let hashes = [[1, 2], [1, 2], [1, 2], [2, 1], [1, 2], [1, 2]].map(|turn| {
            for call in turn {
                history.add(mix(0, call));
            }
            history.end_turn(7)
        });
        assert_eq!(hashes.map(|hash| hash == hashes[1]), [false, true, true, false, false, true]);
    }
}
