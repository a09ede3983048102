//! The accesses that have not been seen to finish, and the pairs of them that nothing orders.
//!
//! The verdict follows from the clocks alone, so it does not depend on which of the two happened to run first.

use super::blocks::Block;
use super::order::{Clock, Stamp, StreamId};
use super::{Bound, Mark, Process};
use crate::event::order::{Access, Extent, Naming, OrderNews, Step, Touched};
use crate::event::{Handle, Name, Tid};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Past this many unfinished accesses on one stream, they are forgotten.
const MOST_ACCESSES: usize = 1 << 18;
const MOST_RACES: usize = 256;
const MOST_OWNERS_STREAMS: usize = 32;

/// One access, with the work that made it.
#[derive(Clone, Debug)]
pub struct Touch {
    pub call: Mark,
    /// None for the host.
    pub stream: Option<Handle>,
    pub kernel: Option<Name>,
    pub access: Access,
}

#[derive(Clone, Debug)]
pub struct Race {
    /// In the order in which their calls were made.
    pub first: Touch,
    pub second: Touch,
    /// The pool's block that the second touches.
    pub block: Option<Block>,
    /// The call that took the memory from the driver.
    pub allocation: Option<Mark>,
    /// Whether the second could have been made to wait for the first one's stream, which is alive and in its context.
    pub can_wait: bool,
}

impl Race {
    /// Whether the pool handed the memory to a new tensor between the two accesses.
    pub fn is_in_reused_block(&self) -> bool {
        self.block.as_ref().is_some_and(|block| block.made.index > self.first.call.index)
    }
}

/// One stream's accesses that may still be running.
#[derive(Clone, Debug, Default)]
struct Unfinished {
    /// By start, end and whether it writes. Of equal accesses only the latest matters.
    touches: BTreeMap<(u64, u64, bool), (Stamp, Touch)>,
    /// The length of the longest, which says how far back a search must start.
    longest: u64,
    /// How many there were when the finished ones were last taken out.
    pruned_to: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Races {
    pub is_checked: bool,
    /// One for each pair of call paths.
    pub found: Vec<Race>,
    /// How many launches, replays, copies and fills there have been.
    pub checked: u64,
    /// How many of them named no address that could be read.
    pub without_address: u64,
    /// How many have writes that could not be measured, and so count as reads.
    pub unmeasured: u64,
    /// How many were left unchecked, since their stream was waiting for something that cannot be followed.
    pub behind_unseen_waits: u64,
    by_stream: BTreeMap<StreamId, Unfinished>,
    /// The waits that cannot be followed, until they are seen to be over.
    unseen_waits: Vec<Stamp>,
    /// Streams on which each owner has queued work, also without `--races`. Two are enough to differ from any other's.
    owners_streams: Vec<(Name, Handle)>,
}

fn end_of(extent: Extent) -> u64 {
    extent.start.saturating_add(extent.bytes)
}

/// The bytes within which an access lies.
fn span(access: &Access) -> (u64, u64) {
    let named_end = access.address.saturating_add(1);
    match access.extent {
        Some(extent) => (access.address.min(extent.start), named_end.max(end_of(extent))),
        None => (access.address, named_end),
    }
}

/// Whether an access is known to touch the element that starts at an address.
fn reaches(access: &Access, address: u64) -> bool {
    let is_from_address = access.naming != Naming::Displaced;
    let Some(extent) = access.extent else { return is_from_address && access.address == address };
    let is_element_from = |start: u64| {
        (start..end_of(extent)).contains(&address) && (address - start).is_multiple_of(extent.stride.max(1).into())
    };
    is_element_from(extent.start) || is_from_address && is_element_from(access.address)
}

/// Whether two accesses provably touch the same bytes. Two halves of a tensor do not, and nor do two of its columns.
pub fn meet(a: &Access, b: &Access) -> bool {
    match (a.extent, b.extent) {
        (Some(x), Some(y)) => {
            let stride = x.stride.min(y.stride).max(1);
            x.start.max(y.start) < end_of(x).min(end_of(y)) && x.start.abs_diff(y.start).is_multiple_of(stride.into())
        }
        (_, None) => b.naming != Naming::Displaced && reaches(a, b.address),
        (None, _) => a.naming != Naming::Displaced && reaches(b, a.address),
    }
}

impl Unfinished {
    /// The latest access here that conflicts with `access`, among those that `is_ordered` does not excuse.
    fn conflict(&self, access: &Access, is_ordered: impl Fn(Stamp) -> bool) -> Option<&Touch> {
        let (start, end) = span(access);
        let near = self.touches.range((start.saturating_sub(self.longest), 0, false)..(end, 0, false));
        let conflicts = near.map(|(_, entry)| entry).filter(|(stamp, earlier)| {
            (earlier.access.writes || access.writes) && meet(&earlier.access, access) && !is_ordered(*stamp)
        });
        conflicts.map(|(_, touch)| touch).max_by_key(|touch| touch.call.index)
    }
}

impl Races {
    pub(super) fn note_stream_of(&mut self, owner: &Name, stream: Handle) {
        let mut known = self.owners_streams.iter().filter(|(other, _)| other == owner);
        let is_new = known.next().is_none_or(|(_, first)| *first != stream) && known.next().is_none();
        if is_new && self.owners_streams.len() < MOST_OWNERS_STREAMS {
            self.owners_streams.push((owner.clone(), stream));
        }
    }

    /// Finds two owners that have queued work on different streams.
    pub fn owners_on_different_streams(&self) -> Option<(&Name, &Name)> {
        for (owner, stream) in &self.owners_streams {
            for (other_owner, other_stream) in &self.owners_streams {
                if owner != other_owner && stream != other_stream {
                    return Some((owner, other_owner));
                }
            }
        }
        None
    }

    pub(super) fn forget_accesses(&mut self) {
        self.by_stream.clear();
        self.unseen_waits.clear();
    }

    pub(super) fn weight(&self) -> usize {
        self.by_stream.values().map(|unfinished| unfinished.touches.len()).sum::<usize>() + 4 * self.found.len()
    }
}

impl Process {
    pub(super) fn learn_of_order(&mut self, tid: Tid, news: &OrderNews, mark: Option<Mark>) {
        match (news, mark) {
            (OrderNews::Checked, _) => self.races.is_checked = true,
            (OrderNews::Unmeasured, _) => self.races.unmeasured += 1,
            (OrderNews::Step(step), _) => self.take_step(tid, *step),
            (OrderNews::Touched(touched), Some(call)) => self.touch(touched, &call),
            (&OrderNews::HostWrote { address, bytes }, Some(call)) => {
                let access = Access::range(address, bytes, true);
                self.look_for_race(&Touch { call, stream: None, kernel: None, access }, None, &Clock::default());
            }
            (&OrderNews::HandedOut { address, bytes }, Some(call)) => {
                self.blocks.hand_out(address, bytes, call, !self.captures.open.is_empty());
            }
            (&OrderNews::TakenBack { address }, Some(call)) => {
                self.blocks.take_back(address, call, !self.captures.open.is_empty());
            }
            (OrderNews::GraphNames { graph, addresses }, _) => self.blocks.name_in_graph(*graph, addresses),
            _ => {}
        }
    }

    /// What a step does to the accesses, once the clocks have taken it.
    pub(super) fn after_step(&mut self, step: Step, wait: Option<Stamp>) {
        self.races.unseen_waits.extend(wait);
        if let Step::Renew { address, bytes } = step {
            self.blocks.forget(address, bytes);
            let range = (address, 0, false)..(address.saturating_add(bytes), 0, false);
            for unfinished in self.races.by_stream.values_mut() {
                unfinished.touches.extract_if(range.clone(), |_, _| true).for_each(drop);
            }
        }
        if !matches!(step, Step::SyncStream { .. } | Step::SyncEvent { .. } | Step::SyncContext { .. }) {
            return;
        }
        let order = &self.streams.order;
        let waits = self.races.unseen_waits.len();
        self.races.unseen_waits.retain(|wait| !order.has_finished(*wait));
        // Whatever ended such a wait may have come after any work so far.
        let may_all_be_done = self.races.unseen_waits.len() < waits;
        self.races.by_stream.retain(|id, _| !may_all_be_done && !order.has_finished(order.latest(*id)));
    }

    fn touch(&mut self, touched: &Touched, call: &Mark) {
        let id = self.stream_id(call.tid, touched.stream);
        let stamp = self.streams.order.queue(id);
        self.races.checked += 1;
        self.races.without_address += u64::from(touched.accesses.iter().all(|it| it.naming == Naming::Doubtful));
        self.blocks.look_for_stale(touched, call);
        let earlier = self.streams.order.position(id);
        if self.races.unseen_waits.iter().any(|wait| earlier.includes(*wait)) {
            self.races.behind_unseen_waits += 1;
            return;
        }
        for access in touched.accesses.iter().filter(|access| access.naming != Naming::Doubtful) {
            let stream = Some(Handle(touched.stream.handle));
            let touch = Touch { call: call.clone(), stream, kernel: touched.kernel.clone(), access: *access };
            self.look_for_race(&touch, Some(id), &earlier);
            self.keep(stamp, touch);
        }
    }

    fn keep(&mut self, stamp: Stamp, touch: Touch) {
        let unfinished = self.races.by_stream.entry(stamp.stream).or_default();
        if unfinished.touches.len() > 2 * unfinished.pruned_to + 1024 {
            unfinished.touches.retain(|_, (stamp, _)| !self.streams.order.has_finished(*stamp));
            if unfinished.touches.len() > MOST_ACCESSES {
                unfinished.touches.clear();
                self.bounds.insert(Bound::Accesses);
            }
            unfinished.pruned_to = unfinished.touches.len();
        }
        let (start, end) = span(&touch.access);
        unfinished.longest = unfinished.longest.max(end - start);
        unfinished.touches.insert((start, end, touch.access.writes), (stamp, touch));
    }

    /// The races that work would be in if it were queued now, with one for each other stream.
    pub(super) fn races_of(&mut self, touched: &Touched, call: &Mark) -> Vec<Race> {
        let id = self.stream_id(call.tid, touched.stream);
        let earlier = self.streams.order.position(id);
        let mut races: Vec<Race> = Vec::new();
        if self.races.unseen_waits.iter().any(|wait| earlier.includes(*wait)) {
            return races;
        }
        for access in touched.accesses.iter().filter(|access| access.naming != Naming::Doubtful) {
            let stream = Some(Handle(touched.stream.handle));
            let second = Touch { call: call.clone(), stream, kernel: touched.kernel.clone(), access: *access };
            for race in self.races_with(&second, Some(id), &earlier) {
                if !races.iter().any(|known| known.first.stream == race.first.stream) {
                    races.push(race);
                }
            }
        }
        races
    }

    /// `earlier` has the work that `second` comes after. `own` is its stream, unless it is the host's.
    fn races_with(&self, second: &Touch, own: Option<StreamId>, earlier: &Clock) -> Vec<Race> {
        let order = &self.streams.order;
        let is_ordered = |stamp| earlier.includes(stamp) || order.has_finished(stamp);
        let mut races = Vec::new();
        for (id, unfinished) in &self.races.by_stream {
            if Some(*id) == own || is_ordered(order.latest(*id)) {
                continue;
            }
            let Some(first) = unfinished.conflict(&second.access, is_ordered) else { continue };
            let address = second.access.address.max(first.access.address);
            let allocation = self.resources.find(crate::event::Role::Memory, Handle(address)).map(|it| it.made.clone());
            let block = self.blocks.at(address).cloned();
            let can_wait = own.is_some_and(|own| order.can_wait(own, *id));
            races.push(Race { first: first.clone(), second: second.clone(), block, allocation, can_wait });
        }
        races
    }

    fn look_for_race(&mut self, second: &Touch, own: Option<StreamId>, earlier: &Clock) {
        for race in self.races_with(second, own, earlier) {
            let is_known = self.races.found.iter().any(|known| {
                Arc::ptr_eq(&known.first.call.origin, &race.first.call.origin)
                    && Arc::ptr_eq(&known.second.call.origin, &second.call.origin)
            });
            if !is_known && self.races.found.len() >= MOST_RACES {
                self.bounds.insert(Bound::Accesses);
            } else if !is_known {
                self.races.found.push(race);
            }
        }
    }
}
