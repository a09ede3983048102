//! The launches that no good sync has covered yet, of which one is behind a device fault.

use super::Mark;
use super::order::{Stamp, StreamOrder};
use std::collections::VecDeque;

const MOST: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Launches {
    /// The latest of each line, oldest first.
    latest: VecDeque<(Mark, Stamp)>,
    /// There were earlier ones, which are not listed.
    pub has_more: bool,
}

impl Launches {
    pub fn marks(&self) -> Vec<Mark> {
        self.latest.iter().map(|(mark, _)| mark.clone()).collect()
    }

    pub(super) fn add(&mut self, mark: &Mark, work: Stamp) {
        self.latest.retain(|(earlier, _)| earlier.origin != mark.origin);
        if self.latest.len() >= MOST {
            self.latest.pop_front();
            self.has_more = true;
        }
        self.latest.push_back((mark.clone(), work));
    }

    /// Takes out those that a sync has just covered. One of a whole context covers those that are not listed too.
    pub(super) fn drop_finished(&mut self, order: &StreamOrder, was_whole_context: bool) {
        self.latest.retain(|(_, work)| !order.has_finished(*work));
        if was_whole_context && self.latest.is_empty() {
            self.has_more = false;
        }
    }

    /// The order is about to start over, so no later sync can be matched with these.
    pub(super) fn stop_listing(&mut self) {
        self.has_more |= !self.latest.is_empty();
        self.latest.clear();
    }
}
