//! The limits of what is kept about a process, and whether passing one can hide a fault.

use super::Process;
use crate::event::{Missed, Watch};

/// A table that has been full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    /// New resources were not followed.
    Resources,
    /// An open capture, or a stream or an event in one, was not followed.
    Captures,
    /// A CUDA library, or news about one, was left out.
    Libraries,
    /// The state before exit has only each owner's totals.
    ListedResources,
    /// The oldest freed resources or dead contexts were forgotten.
    Tombstones,
    /// The oldest IPC exports were forgotten.
    Exports,
    /// Under `--races`, work that may have been unfinished was forgotten, or a race was left out.
    Accesses,
}

impl Bound {
    /// The others lose only a detail of the report, or the explanation of a call that is still seen to fail.
    pub fn can_hide_a_fault(self) -> bool {
        matches!(self, Bound::Resources | Bound::Captures | Bound::Libraries | Bound::Accesses)
    }
}

impl Missed {
    pub fn can_hide_a_fault(self) -> bool {
        !matches!(self, Missed::PythonLines | Missed::Reasons | Missed::OuterFrames | Missed::Tensors)
    }
}

impl Process {
    pub fn passed_bounds(&self) -> Vec<Bound> {
        let mut passed = self.bounds.clone();
        for (bound, is_passed) in [
            (Bound::Captures, self.captures.has_overflowed),
            (Bound::Libraries, self.libraries.has_overflowed),
            (Bound::Tombstones, self.resources.has_forgotten),
        ] {
            if is_passed {
                passed.insert(bound);
            }
        }
        Vec::from_iter(passed)
    }

    /// Whether it may have a fault that could not be seen.
    pub fn is_blind(&self) -> bool {
        matches!(self.watch, Watch::Unhooked(_))
            || self.gaps.lost() > 0
            || self.missed.iter().any(|missed| missed.can_hide_a_fault())
            || self.passed_bounds().into_iter().any(Bound::can_hide_a_fault)
    }
}
