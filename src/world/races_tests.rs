//! The verdicts against a search of every order in which a small program's work can run.

use super::races::meet;
use super::{Process, World};
use crate::event::order::{Access, Extent, Naming, OnStream, OrderNews, Step, Touched};
use crate::event::{Event, Handle, Op, ResourceKind, What};
use crate::lab::Lab;
use proptest::prelude::*;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

const SETUP: &str = "app: cudaSetDevice 0\napp: stream a\napp: stream b nonblocking\napp: stream c nonblocking";
/// The streams are the legacy one, the thread's own, a blocking one and two non-blocking ones.
const STREAMS: usize = 5;
const LEGACY: usize = 0;
const LAST_BLOCKING: usize = 2;

/// A process with a context and streams, which takes news as if each piece came from a line of its own.
pub(super) struct Checked {
    pub world: World,
    latest_call: Event,
    pub streams: Vec<OnStream>,
}

impl Checked {
    pub fn new() -> Checked {
        let events = Lab::rehearse(&crate::script::parse("app.py", SETUP).unwrap()).0;
        let mut world = World::default();
        let mut handles = vec![Handle::NULL, Handle::PER_THREAD_STREAM];
        for event in &events {
            world.apply(event);
            if let What::Call { op: Op::Make { kind: ResourceKind::Stream, handle, .. }, .. } = event.what {
                handles.push(handle);
            }
        }
        let latest_call = events.into_iter().rfind(|event| event.origin.is_some()).unwrap();
        let context = world.process(latest_call.pid).unwrap().top(latest_call.tid).unwrap().handle.0;
        let streams = handles.iter().map(|handle| OnStream { handle: handle.0, context }).collect();
        let mut checked = Checked { world, latest_call, streams };
        checked.tell(OrderNews::Checked);
        checked
    }

    pub fn apply(&mut self, what: What) {
        let origin = self.latest_call.origin.as_deref().cloned().map(Arc::new);
        self.world.apply(&Event { what, origin, ..self.latest_call.clone() });
    }

    pub fn tell(&mut self, news: OrderNews) {
        self.apply(What::Order(Box::new(news)));
    }

    pub fn process(&self) -> &Process {
        self.world.process(self.latest_call.pid).unwrap()
    }
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Work { stream: usize, start: u64, bytes: u64, writes: bool },
    Record { stream: usize, event: u64 },
    Wait { stream: usize, event: u64 },
    SyncStream(usize),
    SyncEvent(u64),
    SyncContext,
}

fn any_call() -> impl Strategy<Value = Call> {
    prop_oneof![
        8 => (0..STREAMS, 1..5u64, 1..4u64, any::<bool>())
            .prop_map(|(stream, start, bytes, writes)| Call::Work { stream, start, bytes, writes }),
        5 => (0..STREAMS, 1..3u64).prop_map(|(stream, event)| Call::Record { stream, event }),
        5 => (0..STREAMS, 1..3u64).prop_map(|(stream, event)| Call::Wait { stream, event }),
        2 => (0..STREAMS).prop_map(Call::SyncStream),
        2 => (1..3u64).prop_map(Call::SyncEvent),
        1 => Just(Call::SyncContext),
    ]
}

impl Call {
    fn news(self, streams: &[OnStream]) -> OrderNews {
        OrderNews::Step(match self {
            Call::Work { stream, start, bytes, writes } => {
                let accesses = vec![Access::range(start, bytes, writes)];
                return OrderNews::Touched(Touched { stream: streams[stream], accesses, ..Touched::default() });
            }
            Call::Record { stream, event } => Step::Record { stream: streams[stream], event },
            Call::Wait { stream, event } => Step::Wait { stream: streams[stream], event },
            Call::SyncStream(stream) => Step::SyncStream { stream: streams[stream] },
            Call::SyncEvent(event) => Step::SyncEvent { event },
            Call::SyncContext => Step::SyncContext { context: streams[LEGACY].context },
        })
    }

    /// The stream on which later calls queue up behind it.
    fn holds_up(self) -> Option<usize> {
        match self {
            Call::Work { stream, .. } | Call::Wait { stream, .. } | Call::Record { stream, .. } => Some(stream),
            _ => None,
        }
    }

    fn conflicts_with(self, other: Call) -> bool {
        let Call::Work { start, bytes, writes, .. } = self else { return false };
        let Call::Work { start: other_start, bytes: other_bytes, writes: other_writes, .. } = other else {
            return false;
        };
        (writes || other_writes)
            && (start..start + bytes).any(|byte| (other_start..other_start + other_bytes).contains(&byte))
    }
}

fn queues_behind(later: usize, earlier: usize) -> bool {
    later == earlier || later.min(earlier) == LEGACY && later.max(earlier) <= LAST_BLOCKING
}

/// Whether the call at `later` cannot complete until the one at `earlier` has.
fn must_wait(program: &[Call], later: usize, earlier: usize) -> bool {
    let is_latest_record = |wanted: u64| {
        let is_its_record = |call: &Call| matches!(call, Call::Record { event, .. } if *event == wanted);
        program[..later].iter().rposition(is_its_record) == Some(earlier)
    };
    let is_behind = |stream| program[earlier].holds_up().is_some_and(|other| queues_behind(stream, other));
    // The host makes no further call until a sync has returned.
    if matches!(program[earlier], Call::SyncStream(_) | Call::SyncEvent(_) | Call::SyncContext) {
        return true;
    }
    match program[later] {
        Call::Work { stream, .. } | Call::Record { stream, .. } => is_behind(stream),
        Call::Wait { stream, event } => is_behind(stream) || is_latest_record(event),
        Call::SyncStream(LEGACY) => is_behind(LEGACY),
        Call::SyncStream(stream) => program[earlier].holds_up() == Some(stream),
        Call::SyncEvent(event) => is_latest_record(event),
        Call::SyncContext => true,
    }
}

/// Runs the program in every possible order, and returns the conflicting pairs of which the later call can run first.
fn search(program: &[Call]) -> BTreeSet<(usize, usize)> {
    let mut races = BTreeSet::new();
    let mut seen = HashSet::new();
    // A state has a bit for each call that has completed.
    let mut states = vec![0u32];
    while let Some(done) = states.pop() {
        let pending: Vec<usize> = (0..program.len()).filter(|at| done & (1 << at) == 0).collect();
        for (place, &next) in pending.iter().enumerate() {
            let overtaken = &pending[..place];
            if overtaken.iter().any(|earlier| must_wait(program, next, *earlier)) {
                continue;
            }
            for &earlier in overtaken {
                if program[earlier].conflicts_with(program[next]) {
                    races.insert((earlier, next));
                }
            }
            if seen.insert(done | (1 << next)) {
                states.push(done | (1 << next));
            }
        }
    }
    races
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn a_race_is_found_exactly_where_some_order_swaps_two_accesses(program in prop::collection::vec(any_call(), 2..13)) {
        let mut checked = Checked::new();
        let start = checked.world.events;
        for call in &program {
            checked.tell(call.news(&checked.streams));
        }
        let mut found = BTreeSet::new();
        for race in &checked.process().races.found {
            found.insert(((race.first.call.index - start) as usize, (race.second.call.index - start) as usize));
        }
        // Of one stream's accesses that race with a later one, only the latest is reported.
        let all = search(&program);
        let mut expected = all.clone();
        expected.retain(|&(first, second)| {
            !(first + 1..second).any(|other| all.contains(&(other, second)) && program[other].holds_up() == program[first].holds_up())
        });
        prop_assert_eq!(found, expected);
    }
}

fn argument(address: u64) -> Access {
    Access { address, writes: false, naming: Naming::Whole, extent: None }
}

/// A kernel that was seen to change one element in every `stride` bytes.
fn written(address: u64, bytes: u64, stride: u8) -> Access {
    Access { writes: true, extent: Some(Extent { start: address, bytes, stride }), ..argument(address) }
}

fn meet_both_ways(a: Access, b: Access) -> bool {
    assert_eq!(meet(&a, &b), meet(&b, &a));
    meet(&a, &b)
}

#[test]
fn a_slice_meets_the_tensor_that_was_written() {
    assert!(meet_both_ways(written(4096, 1024, 4), argument(4096 + 512)));
    assert!(meet_both_ways(written(4096, 1024, 4), Access::range(4096 + 512, 16, false)));
    assert!(meet_both_ways(argument(4096), argument(4096)));
}

#[test]
fn two_halves_do_not_meet() {
    assert!(!meet_both_ways(written(4096, 512, 4), written(4096 + 512, 512, 4)));
    assert!(!meet_both_ways(written(4096, 512, 4), argument(4096 + 512)));
    assert!(!meet_both_ways(argument(4096), argument(4096 + 512)));
}

#[test]
fn interleaved_columns_do_not_meet_though_a_copy_of_both_meets_each() {
    assert!(!meet_both_ways(written(4096, 1024, 8), written(4100, 1024, 8)));
    assert!(!meet_both_ways(written(4096, 1024, 8), argument(4100)));
    assert!(meet_both_ways(written(4096, 1024, 8), argument(4104)));
    assert!(meet_both_ways(written(4100, 1024, 8), Access::range(4096, 1024, false)));
}

#[test]
fn an_argument_from_which_a_kernel_wrote_elsewhere_is_not_itself_touched() {
    let displaced = Access { address: 4096, naming: Naming::Displaced, ..written(8192, 512, 4) };
    assert!(!meet_both_ways(displaced, argument(4096)));
    assert!(meet_both_ways(displaced, argument(8192)));
}
