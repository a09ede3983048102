//! Graph captures: who began each, which streams have joined it, and what broke it.

pub mod rules;

use super::order::{Clock, StreamId, StreamOrder};
use super::{ContextId, Mark, Process};
use crate::event::calls::{Class, Order, Row, StreamSort, ends_capture};
use crate::event::{CaptureMode, CaptureState, Handle, Op, Role, Tid, Work};
use std::collections::BTreeMap;

/// Past this many captures, streams in one, or recorded events, the oldest or the new ones are not followed.
const MOST_CAPTURES: usize = 64;
const MOST_STREAMS: usize = 256;
const MOST_EVENTS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Member {
    /// A default stream is that of the thread which drew it in.
    pub stream: Handle,
    /// The call that began the capture, or the wait that drew this stream into it.
    pub since: Mark,
    id: StreamId,
}

#[derive(Clone, Debug)]
pub struct Capture {
    pub mode: CaptureMode,
    pub context: Option<ContextId>,
    /// The stream on which it began comes first.
    pub members: Vec<Member>,
    pub broken_by: Option<Mark>,
    /// The latest call on its streams that failed for a reason of its own, which can break it too.
    pub suspect: Option<Mark>,
    /// The order of the graph's nodes. None of them runs, so it is apart from that of the process's streams.
    order: StreamOrder,
}

/// Where an event was last recorded.
#[derive(Clone, Debug)]
enum Recorded {
    Outside,
    /// In the capture that began with this call.
    Inside(Mark, Clock),
}

#[derive(Clone, Debug, Default)]
pub struct Captures {
    pub open: Vec<Capture>,
    events: BTreeMap<Handle, Recorded>,
    pub(super) has_overflowed: bool,
}

/// Whether a capture takes the call into its graph. A record or a wait that is `Work::Other` is of an external event.
fn becomes_a_node(work: Work, call: &Mark) -> bool {
    let is_queued = |row: &Row| {
        matches!(row.class, Class::Use(Work::Record | Work::Wait))
            || matches!(row.order, Some(Order::Queues | Order::QueuesHostFunction))
    };
    matches!(work, Work::Launch | Work::Copy) || work == Work::Other && call.origin.row().is_some_and(is_queued)
}

impl Member {
    fn is(&self, tid: Tid, stream: Handle) -> bool {
        self.stream == stream && (!stream.is_default_stream() || self.since.tid == tid)
    }
}

impl Capture {
    pub fn began(&self) -> &Mark {
        &self.members[0].since
    }

    fn id_of(&self, tid: Tid, stream: Handle) -> Option<StreamId> {
        Some(self.members.iter().find(|member| member.is(tid, stream))?.id)
    }

    pub fn has(&self, tid: Tid, stream: Handle) -> bool {
        self.id_of(tid, stream).is_some()
    }

    /// Inside a graph only events order the streams.
    fn draw_in(&mut self, stream: Handle, by: &Mark) {
        let id = self.order.add_stream(Handle::NULL, StreamSort::NonBlocking);
        self.members.push(Member { stream, since: by.clone(), id });
    }

    /// A stream with work that the first has not waited for.
    pub fn unjoined(&self) -> Option<&Member> {
        let joined = self.order.position(self.members[0].id);
        self.members.iter().find(|member| !joined.includes(self.order.latest(member.id)))
    }
}

impl Captures {
    /// The capture that a stream is in, as this thread names it.
    pub fn of(&self, tid: Tid, stream: Handle) -> Option<&Capture> {
        self.open.iter().find(|capture| capture.has(tid, stream))
    }

    pub fn state(&self, tid: Tid, stream: Handle) -> CaptureState {
        match self.of(tid, stream) {
            Some(capture) if capture.broken_by.is_some() => CaptureState::Broken,
            Some(_) => CaptureState::Active,
            None => CaptureState::None,
        }
    }

    fn begun_by(&self, began: &Mark) -> Option<&Capture> {
        self.open.iter().find(|capture| capture.began().index == began.index)
    }

    fn add_node(&mut self, tid: Tid, stream: Handle) {
        for capture in &mut self.open {
            if let Some(id) = capture.id_of(tid, stream) {
                capture.order.queue(id);
            }
        }
    }

    fn end(&mut self, tid: Tid, stream: Handle) {
        self.open.retain(|capture| !capture.members[0].is(tid, stream));
    }

    fn record(&mut self, tid: Tid, event: Handle, stream: Handle) {
        let began = self.of(tid, stream).map(|capture| capture.began().clone());
        let position = self.of(tid, stream).and_then(|it| Some(it.order.position(it.id_of(tid, stream)?)));
        if self.events.len() >= MOST_EVENTS {
            self.events
                .retain(|_, recorded| matches!(recorded, Recorded::Inside(by, _) if Some(&*by) == began.as_ref()));
        }
        if self.events.len() < MOST_EVENTS {
            let recorded = match (began, position) {
                (Some(began), Some(position)) => Recorded::Inside(began, position),
                _ => Recorded::Outside,
            };
            self.events.insert(event, recorded);
        } else {
            self.has_overflowed = true;
        }
    }

    fn wait(&mut self, mark: &Mark, event: Handle, stream: Handle) {
        let Some(Recorded::Inside(began, position)) = self.events.get(&event) else { return };
        let Some(capture) = self.open.iter_mut().find(|capture| capture.began().index == began.index) else { return };
        if !capture.has(mark.tid, stream) && capture.members.len() < MOST_STREAMS {
            capture.draw_in(stream, mark);
        }
        match capture.id_of(mark.tid, stream) {
            Some(id) => capture.order.wait(id, position),
            None => self.has_overflowed = true,
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.events.len() + self.open.iter().map(|capture| capture.members.len()).sum::<usize>()
    }
}

impl Process {
    pub(super) fn begin_capture(&mut self, stream: Handle, mode: CaptureMode, mark: &Mark) {
        let known = self.resources.find(Role::Stream, stream).and_then(|stream| stream.context);
        let context = known.or(self.workplace(mark.tid).map(|context| context.id));
        self.captures.end(mark.tid, stream);
        if self.captures.open.len() >= MOST_CAPTURES {
            self.captures.open.remove(0);
            self.captures.has_overflowed = true;
        }
        let order = StreamOrder::default();
        let mut capture = Capture { mode, context, members: Vec::new(), broken_by: None, suspect: None, order };
        capture.draw_in(stream, mark);
        self.captures.open.push(capture);
    }

    /// What any other successful call does to captures.
    pub(super) fn capture_call(&mut self, op: &Op, mark: &Mark) {
        let captures = &mut self.captures;
        let tid = mark.tid;
        match *op {
            Op::Use { work: Work::Record, .. } => captures.record(tid, op.handle(Role::Event), op.stream()),
            Op::Free { role: Role::Event, handle, .. } => _ = captures.events.remove(&handle),
            _ if captures.open.is_empty() => {}
            Op::EndCapture { stream } | Op::Free { role: Role::Stream, handle: stream, .. } => {
                captures.end(tid, stream)
            }
            Op::Use { work: Work::Wait, .. } => captures.wait(mark, op.handle(Role::Event), op.stream()),
            Op::Use { work, .. } if becomes_a_node(work, mark) => captures.add_node(tid, op.stream()),
            _ => {}
        }
    }

    pub(super) fn capture_failure(&mut self, op: &Op, mark: &Mark) {
        let struck: Vec<u64> =
            rules::struck_by(self, mark.tid, op, mark.result).iter().map(|it| it.began().index).collect();
        for capture in &mut self.captures.open {
            if struck.contains(&capture.began().index) {
                capture.broken_by.get_or_insert(mark.clone());
            } else if !op.is_ask() && !mark.result.is_about_capture() && capture.has(mark.tid, op.stream()) {
                capture.suspect = Some(mark.clone());
            }
        }
        if ends_capture(mark.result.0)
            && let Op::EndCapture { stream } = op
        {
            self.captures.end(mark.tid, *stream);
        }
    }

    /// "stream side", "stream 0x5a10" or "the default stream".
    pub fn name_of_stream(&self, stream: Handle) -> String {
        match self.resources.find(Role::Stream, stream) {
            Some(known) => known.name(),
            None if stream.is_null() => "the default stream".to_owned(),
            None if stream.is_default_stream() => "a thread's default stream".to_owned(),
            None => format!("stream {:#x}", stream.0),
        }
    }
}
