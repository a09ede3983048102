//! What a wait is behind, by the driver's measured rules. No stream was asked, so some of it may have finished.

use super::Wait;
use crate::event::calls::{Class, Order, Reach, StreamSort, Work};
use crate::event::wait::{Point, Queued, Stream};
use crate::event::{Handle, Tid};
use crate::world::{Mark, Process};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Calls that began within this many microseconds of each other may have been sampled in either order.
const SAME_MOMENT: u64 = 15_000;

/// Work that a wait may be for.
#[derive(Clone, Debug)]
pub struct Blocker {
    pub call: Mark,
    pub stream: Stream,
    pub link: Link,
    pub is_quick: bool,
}

/// How a wait comes to be for some work.
#[derive(Clone, Debug)]
pub enum Link {
    /// The call names its stream, its event or its context.
    Asked,
    /// Its stream waits, since this call, for an event that was recorded elsewhere.
    Event(Mark),
    /// The default stream and the blocking streams wait for each other.
    DefaultStream,
    /// The call waits for the whole context, without being a sync.
    Implied,
}

impl Blocker {
    pub fn is_host_function(&self) -> bool {
        self.call.origin.row().is_some_and(|row| row.order == Some(Order::QueuesHostFunction))
    }

    pub fn noun(&self) -> &'static str {
        match self.call.origin.class() {
            _ if self.is_host_function() => "host function",
            Some(Class::Use(Work::Copy)) => "copy",
            Some(Class::Use(Work::Wait)) => "wait for an event",
            Some(Class::Use(Work::Other)) => "queued work",
            _ => "kernel",
        }
    }
}

struct Search<'a> {
    unfinished: &'a [(Queued, Mark)],
    is_taken: Vec<bool>,
    found: Vec<(usize, Blocker)>,
    is_partial: bool,
}

fn are_ordered(a: &Stream, b: &Stream) -> bool {
    let waits = |a: &Stream, b: &Stream| a.sort == StreamSort::Default && b.sort != StreamSort::NonBlocking;
    a.id != b.id && a.context == b.context && (waits(a, b) || waits(b, a))
}

impl Search<'_> {
    /// Takes each entry that is wanted, and what it waits for in turn.
    fn take(&mut self, link: &Link, is_wanted: impl Fn(&Point) -> bool) {
        let mut waits = Vec::new();
        for (at, (queued, call)) in self.unfinished.iter().enumerate() {
            if self.is_taken[at] || !is_wanted(&queued.at) {
                continue;
            }
            self.is_taken[at] = true;
            let stream = queued.at.stream;
            self.is_partial |= matches!(link, Link::DefaultStream) && stream.sort == StreamSort::Unknown;
            match queued.awaits {
                Some(point) => waits.push((point, call)),
                None => {
                    let blocker = Blocker { call: call.clone(), stream, link: link.clone(), is_quick: queued.is_quick };
                    self.found.push((at, blocker));
                }
            }
        }
        for (point, call) in waits {
            self.follow(point, if let Link::Asked = link { Link::Event(call.clone()) } else { link.clone() });
        }
    }

    /// A neighbour may have launched any amount, but unlisted work where the waiting thread works may be its own.
    fn note_unlisted_work_of(&mut self, tid: Tid) {
        for (_, blocker) in &self.found {
            self.is_partial |= blocker.stream.has_unlisted && blocker.call.tid == tid;
        }
    }

    fn follow(&mut self, point: Point, link: Link) {
        self.take(&link, |work| work.stream.id == point.stream.id && work.tick < point.tick);
        self.take(&Link::DefaultStream, |work| are_ordered(&work.stream, &point.stream) && work.tick < point.tick);
    }
}

fn lock_holder<'a>(wait: &Wait, others: &'a BTreeMap<Tid, Arc<Wait>>) -> Option<&'a Arc<Wait>> {
    let may_share = |a: Handle, b: Handle| a == b || a.is_null() || b.is_null();
    others.values().find(|other| {
        wait.row().needs_lock()
            && other.holds_lock()
            && may_share(other.context, wait.context)
            && (other.is_older || other.since <= wait.since.saturating_add(SAME_MOMENT))
    })
}

pub(super) fn infer(wait: &mut Wait, point: Option<Point>, unfinished: &[(Queued, Mark)], process: &Process) {
    if let Some(holder) = lock_holder(wait, &process.waits.current) {
        wait.lock = Some(holder.clone());
        wait.behind = holder.behind.clone();
        wait.is_partial = holder.is_partial;
        return;
    }
    let mut search =
        Search { unfinished, is_taken: vec![false; unfinished.len()], found: Vec::new(), is_partial: false };
    let row = wait.row();
    let is_in_context = |work: &Point| process.covers(wait.context, work.stream.context);
    match (row.reach(), point) {
        (Reach::Stream | Reach::Event, Some(point)) => {
            search.follow(point, Link::Asked);
            search.is_partial |= point.stream.has_unlisted;
        }
        (Reach::Context, _) if row.class == Class::Use(Work::Sync) => {
            search.take(&Link::Asked, is_in_context);
            search.note_unlisted_work_of(wait.call.tid);
        }
        (Reach::Context, _) => search.take(&Link::Implied, is_in_context),
        // A first launch waits for the whole context while its kernel is loaded. Any other waits if its queue is full.
        _ if row.class == Class::Use(Work::Launch) => {
            search.take(&Link::Implied, is_in_context);
            search.note_unlisted_work_of(wait.call.tid);
            search.is_partial |= !wait.is_first_launch;
        }
        _ => search.is_partial = true,
    }
    search.found.sort_by_key(|(at, blocker)| (blocker.is_quick, !blocker.is_host_function(), *at));
    wait.behind = search.found.into_iter().map(|(_, blocker)| blocker).collect();
    wait.is_partial |= search.is_partial;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::Lab;
    use crate::world::World;
    use proptest::prelude::*;

    fn any_mark() -> Mark {
        let (events, _) = Lab::rehearse(&crate::script::parse("t", "a: acquire").unwrap());
        events.iter().find_map(|event| World::default().mark(event)).unwrap()
    }

    /// Stream 0 is the default one, 1 and 2 are blocking, and the rest are not.
    fn point((id, tick): (u8, u64)) -> Point {
        let sort = [StreamSort::Default, StreamSort::Blocking, StreamSort::Blocking].get(usize::from(id)).copied();
        let sort = sort.unwrap_or(StreamSort::NonBlocking);
        Point { stream: Stream { id, handle: Handle(id.into()), context: Handle(9), sort, has_unlisted: false }, tick }
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_wait_is_behind_its_streams_earlier_work_and_behind_nothing_unrelated(
            work in prop::collection::vec(((0u8..5, 1u64..9), prop::option::weighted(0.2, (0u8..5, 1u64..9))), 0..12),
            asked in (0u8..5, 1u64..9),
        ) {
            let queued = |(at, awaits): &(_, Option<_>)| Queued { at: point(*at), awaits: awaits.map(point), is_quick: false };
            let unfinished: Vec<_> = work.iter().map(|each| (queued(each), any_mark())).collect();
            let mut search = Search { unfinished: &unfinished, is_taken: vec![false; work.len()], found: Vec::new(), is_partial: false };
            search.follow(point(asked), Link::Asked);
            let has_events = work.iter().any(|(_, awaits)| awaits.is_some());
            for (at, ((stream, tick), awaits)) in work.iter().enumerate() {
                let times = search.found.iter().filter(|(found, _)| *found == at).count();
                let is_ordered = *stream == asked.0 || stream.min(&asked.0) == &0 && stream.max(&asked.0) <= &2;
                let is_direct = awaits.is_none() && is_ordered && *tick < asked.1;
                prop_assert!(times == usize::from(is_direct) || times == 1 && has_events && awaits.is_none());
            }
        }
    }
}
