//! A thread's context stack, whose lowest entries are mirrored in its slot for readers.

use crate::hash::mix;
use crate::platform::threads::Uninterrupted;
use crate::session::Session;
use crate::wire::{MIRRORED_DEPTH, Placement, ThreadSlot, missed};
use std::sync::atomic::Ordering::Release;

/// Unrecorded pushes that may be open at once.
const OPEN_PUSHES: usize = 4;

pub struct Stack {
    entries: Vec<Placement>,
    /// How many of them have been recorded. Those above are open pushes.
    recorded: usize,
    /// Sums up the top entry: which context, put there from where.
    pub(super) top_key: u64,
    /// How many entries readers can see: none, if the region had no slot left for this thread.
    mirrored: usize,
    slot: &'static ThreadSlot,
    session: &'static Session,
}

impl Stack {
    pub(super) fn new(session: &'static Session, slot: &'static ThreadSlot) -> Stack {
        let is_shared = session.region.threads.as_ptr_range().contains(&std::ptr::from_ref(slot));
        let mirrored = if is_shared { MIRRORED_DEPTH } else { 0 };
        Stack { entries: Vec::with_capacity(MIRRORED_DEPTH), recorded: 0, top_key: 0, mirrored, slot, session }
    }

    #[inline(always)]
    pub fn top(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.context)
    }

    #[inline(always)]
    fn top_changed(&mut self) {
        self.top_key = self.entries.last().map_or(0, |top| mix(top.context, top.source.site.pack()));
        self.slot.depth.store(self.entries.len() as u32, Release);
    }

    /// Returns whether there is room for one more entry.
    #[cold]
    fn grow(&mut self) -> bool {
        let _guard = Uninterrupted::begin();
        let grown = self.entries.try_reserve(1).is_ok();
        if !grown {
            self.session.miss(missed::MEMORY);
        }
        grown
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Placement) {
        if self.entries.len() == self.entries.capacity() && !self.grow() {
            return;
        }
        if let Some(mirror) = self.slot.stack.get(self.entries.len()) {
            mirror.store(entry);
        }
        self.entries.push(entry);
        self.top_changed();
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.entries.pop();
        self.top_changed();
    }

    /// For a change that has just been recorded. An entry with no context only pops.
    pub fn replace_top(&mut self, entry: Placement) {
        self.pop();
        if entry.context != 0 {
            self.push(entry);
        }
        self.mark_recorded();
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
    }

    #[inline(always)]
    pub fn has_open_push(&self) -> bool {
        self.entries.len() > self.recorded
    }

    pub(super) fn open_pushes(&self) -> &[Placement] {
        self.entries.get(self.recorded..).unwrap_or_default()
    }

    /// Whether the open pushes can stay unrecorded, because a reader finds them in the slot.
    #[inline(always)]
    pub fn may_stay_open(&self) -> bool {
        self.entries.len() <= self.mirrored.min(self.recorded + OPEN_PUSHES)
    }

    pub fn mark_recorded(&mut self) {
        self.recorded = self.entries.len();
        self.slot.recorded.store(self.recorded as u32, Release);
    }
}
