//! The clocks against a naive model, which keeps every edge between two steps and searches them.

use super::{Clock, Stamp, StreamId, StreamOrder};
use crate::event::calls::StreamSort::{self, Blocking, Default as Legacy, NonBlocking};
use crate::event::{Event, Handle, Op, Role, Tid, What, Work};
use crate::lab::Lab;
use crate::world::World;
use proptest::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// Each stream's context and sort.
const STREAMS: [(u64, StreamSort); 7] =
    [(1, Legacy), (1, Blocking), (1, Blocking), (1, NonBlocking), (1, NonBlocking), (2, Legacy), (2, Blocking)];

#[derive(Clone, Copy, Debug)]
enum Step {
    Work(usize),
    Record { event: u8, stream: usize },
    Wait { event: u8, stream: usize },
    SyncStream(usize),
    SyncEvent(u8),
    SyncContext(u64),
    Destroy(usize),
}

fn any_step() -> impl Strategy<Value = Step> {
    let stream = || 0..STREAMS.len();
    prop_oneof![
        8 => stream().prop_map(Step::Work),
        5 => (0..3u8, stream()).prop_map(|(event, stream)| Step::Record { event, stream }),
        5 => (0..3u8, stream()).prop_map(|(event, stream)| Step::Wait { event, stream }),
        1 => stream().prop_map(Step::SyncStream),
        1 => (0..3u8).prop_map(Step::SyncEvent),
        1 => (1..3u64).prop_map(Step::SyncContext),
        1 => (1..5usize).prop_map(Step::Destroy),
    ]
}

/// A node is a step on a stream. Each has the earlier nodes that it directly waits for.
#[derive(Default)]
struct Graph {
    waits_for: Vec<Vec<usize>>,
    /// Each node that takes a place on a stream, with that stream's sort and id.
    placed: Vec<(usize, usize, StreamId)>,
}

impl Graph {
    fn directly_before(&self, stream: usize, id: StreamId) -> Vec<usize> {
        let (context, sort) = STREAMS[stream];
        let mut found = Vec::new();
        for &(node, other, other_id) in &self.placed {
            let is_implied = matches!((sort, STREAMS[other].1), (Legacy, Blocking) | (Blocking, Legacy));
            if other_id == id || is_implied && STREAMS[other].0 == context {
                found.push(node);
            }
        }
        found
    }

    fn add(&mut self, stream: usize, id: StreamId, also: &[usize]) -> usize {
        self.waits_for.push([&self.directly_before(stream, id), also].concat());
        self.placed.push((self.waits_for.len() - 1, stream, id));
        self.waits_for.len() - 1
    }

    fn reached_from(&self, mut open: Vec<usize>) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        while let Some(node) = open.pop() {
            if reached.insert(node) {
                open.extend(&self.waits_for[node]);
            }
        }
        reached
    }

    fn nodes_on(&self, is_wanted: impl Fn(usize, StreamId) -> bool) -> Vec<usize> {
        self.placed.iter().filter(|(_, stream, id)| is_wanted(*stream, *id)).map(|(node, ..)| *node).collect()
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn the_clocks_agree_with_a_search_of_every_edge(steps in prop::collection::vec(any_step(), 0..40)) {
        let mut order = StreamOrder::default();
        let mut ids = STREAMS.map(|(context, sort)| order.add_stream(Handle(context), sort));
        let mut graph = Graph::default();
        let mut events: BTreeMap<u8, (Clock, Vec<usize>)> = BTreeMap::new();
        let mut work: Vec<(usize, Stamp)> = Vec::new();
        let mut finished = BTreeSet::new();
        for step in steps {
            let mut synced = (Clock::default(), Vec::new());
            match step {
                Step::Work(stream) => work.push((graph.add(stream, ids[stream], &[]), order.queue(ids[stream]))),
                Step::Record { event, stream } => {
                    events.insert(event, (order.record(ids[stream]), vec![graph.add(stream, ids[stream], &[])]));
                }
                Step::Wait { event, stream } => {
                    let (clock, nodes) = events.get(&event).cloned().unwrap_or_default();
                    order.wait(ids[stream], &clock);
                    graph.add(stream, ids[stream], &nodes);
                }
                Step::SyncStream(stream) if STREAMS[stream].1 == Legacy => {
                    synced = (order.synced_by(ids[stream]), graph.directly_before(stream, ids[stream]));
                }
                Step::SyncStream(stream) => {
                    synced = (order.synced_by(ids[stream]), graph.nodes_on(|_, id| id == ids[stream]));
                }
                Step::SyncEvent(event) => synced = events.get(&event).cloned().unwrap_or_default(),
                Step::SyncContext(context) => {
                    let nodes = graph.nodes_on(|stream, _| STREAMS[stream].0 == context);
                    synced = (order.work_in(|other| other.0 == context), nodes);
                }
                Step::Destroy(stream) => {
                    order.destroy_stream(ids[stream]);
                    ids[stream] = order.add_stream(Handle(STREAMS[stream].0), STREAMS[stream].1);
                }
            }
            order.finish(&synced.0);
            finished.extend(graph.reached_from(synced.1));
            for (node, stamp) in &work {
                prop_assert_eq!(order.has_finished(*stamp), finished.contains(node));
            }
        }
        for (stream, id) in ids.into_iter().enumerate() {
            let before = graph.reached_from(graph.directly_before(stream, id));
            for (node, stamp) in work.iter().filter(|(node, _)| !finished.contains(node)) {
                prop_assert_eq!(order.position(id).includes(*stamp), before.contains(node));
            }
        }
    }
}

#[test]
fn streams_that_are_destroyed_and_finished_take_no_room() {
    let mut order = StreamOrder::default();
    let legacy = order.add_stream(Handle(1), Legacy);
    for _ in 0..1000 {
        let passing = order.add_stream(Handle(1), Blocking);
        order.queue(passing);
        order.destroy_stream(passing);
        order.queue(legacy);
        order.finish(&order.synced_by(legacy));
    }
    assert_eq!(order.stream_count(), 1);
    assert_eq!(order.position(legacy).len(), 1);
}

/// How many launches no sync has covered, after a script in which `edit` may change each call.
fn unfinished_after(steps: &str, edit: impl Fn(&mut Event)) -> usize {
    let script = crate::script::parse("t", &format!("a: cudaSetDevice 0\na: load k\n{steps}")).unwrap();
    let mut world = World::default();
    for mut event in Lab::rehearse(&script).0 {
        edit(&mut event);
        world.apply(&event);
    }
    world.processes.values().next().unwrap().launches.marks().len()
}

#[test]
fn a_sync_clears_a_launch_that_is_two_events_away() {
    let steps = "a: stream s\na: stream t\na: stream u\na: event e\na: queue k on s\na: record e on s\n\
                 a: wait e on t\na: record e on t\na: wait e on u\na: queue k on t\na: sync stream u";
    assert_eq!(unfinished_after(steps, |_| {}), 1);
}

#[test]
fn a_threads_default_stream_is_not_another_threads() {
    let on_own_streams = |syncing_tid: u32| {
        unfinished_after("a: launch k\na: sync", |event| {
            if let What::Call { op: Op::Use { work, args }, .. } = &mut event.what {
                args.retain(|(role, _)| *role != Role::Stream);
                args.push((Role::Stream, Handle::PER_THREAD_STREAM));
                event.tid = Tid(if *work == Work::Sync { syncing_tid } else { 77 });
            }
        })
    };
    assert_eq!([on_own_streams(77), on_own_streams(78)], [0, 1]);
}
