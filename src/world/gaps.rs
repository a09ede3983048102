//! Where in a process's stream events were overwritten before they were read.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Repair {
    #[default]
    Done,
    /// Lifecycle events were lost, so the state cannot be trusted until a snapshot comes.
    Awaited,
    InSnapshot,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gaps {
    /// How many events were lost about contexts, stacks, references and failures.
    pub lifecycle: u64,
    /// How many about resources and work.
    pub other: u64,
    /// The indexes of the first gap and the latest.
    first_and_last: Option<(u64, u64)>,
    pub(super) repair: Repair,
}

impl Gaps {
    pub fn lost(&self) -> u64 {
        self.lifecycle.saturating_add(self.other)
    }

    /// Whether the state is still unrepaired.
    pub fn is_open(&self) -> bool {
        self.repair != Repair::Done
    }

    pub(super) fn add(&mut self, index: u64, lifecycle: u64, other: u64) {
        self.lifecycle = self.lifecycle.saturating_add(lifecycle);
        self.other = self.other.saturating_add(other);
        self.first_and_last.get_or_insert((index, index)).1 = index;
        if lifecycle > 0 {
            self.repair = Repair::Awaited;
        }
    }

    /// Whether events may be missing between these two indexes.
    pub fn may_lie_in(&self, range: Range<u64>) -> bool {
        matches!(self.first_and_last, Some((first, last)) if first < range.end && last >= range.start)
    }
}
