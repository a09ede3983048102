//! Graph captures: who began each, which streams have joined it, and what broke it.

pub mod rules;

use super::{ContextId, Mark, Process};
use crate::event::calls::{Class, Order, Row};
use crate::event::wire::LAST_DEFAULT_STREAM;
use crate::event::{CaptureMode, CaptureState, Code, Handle, Op, Role, Tid, Work};
use std::collections::BTreeMap;

/// Past this many captures, streams in one, or recorded events, the oldest or the new ones are not followed.
const MOST_CAPTURES: usize = 64;
const MOST_STREAMS: usize = 256;
const MOST_EVENTS: usize = 4096;

/// For each stream of a capture, how much of its work comes before some point.
type Progress = BTreeMap<Handle, u64>;

#[derive(Clone, Debug)]
pub struct Member {
    /// Null for the default stream of the thread that drew it in.
    pub stream: Handle,
    /// The call that began the capture, or the wait that drew this stream into it.
    pub since: Mark,
    progress: Progress,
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
}

/// Where an event was last recorded.
#[derive(Clone, Debug)]
enum Recorded {
    Outside,
    /// In the capture that began with this call.
    Inside(Mark, Progress),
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
        self.stream == stream && (stream.0 > LAST_DEFAULT_STREAM || self.since.tid == tid)
    }
}

impl Capture {
    pub fn began(&self) -> &Mark {
        &self.members[0].since
    }

    pub fn has(&self, tid: Tid, stream: Handle) -> bool {
        self.members.iter().any(|member| member.is(tid, stream))
    }

    /// A stream with work that the first has not waited for.
    pub fn unjoined(&self) -> Option<&Member> {
        let done = |by: &Member, stream| by.progress.get(&stream).copied().unwrap_or(0);
        self.members.iter().find(|member| done(member, member.stream) > done(&self.members[0], member.stream))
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

    fn member(&mut self, tid: Tid, stream: Handle) -> Option<&mut Member> {
        self.open.iter_mut().flat_map(|capture| &mut capture.members).find(|member| member.is(tid, stream))
    }

    fn end(&mut self, tid: Tid, stream: Handle) {
        self.open.retain(|capture| !capture.members[0].is(tid, stream));
    }

    fn record(&mut self, tid: Tid, event: Handle, stream: Handle) {
        let began = self.of(tid, stream).map(|capture| capture.began().clone());
        let progress = self.member(tid, stream).map(|member| member.progress.clone());
        if self.events.len() >= MOST_EVENTS {
            self.events
                .retain(|_, recorded| matches!(recorded, Recorded::Inside(by, _) if Some(&*by) == began.as_ref()));
        }
        if self.events.len() < MOST_EVENTS {
            let recorded = match (began, progress) {
                (Some(began), Some(progress)) => Recorded::Inside(began, progress),
                _ => Recorded::Outside,
            };
            self.events.insert(event, recorded);
        } else {
            self.has_overflowed = true;
        }
    }

    fn wait(&mut self, mark: &Mark, event: Handle, stream: Handle) {
        let Some(Recorded::Inside(began, progress)) = self.events.get(&event) else { return };
        let Some(capture) = self.open.iter_mut().find(|capture| capture.began().index == began.index) else { return };
        if !capture.has(mark.tid, stream) && capture.members.len() < MOST_STREAMS {
            capture.members.push(Member { stream, since: mark.clone(), progress: Progress::new() });
        }
        let Some(member) = capture.members.iter_mut().find(|member| member.is(mark.tid, stream)) else {
            self.has_overflowed = true;
            return;
        };
        for (other, done) in progress {
            let own = member.progress.entry(*other).or_default();
            *own = (*own).max(*done);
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
        let members = vec![Member { stream, since: mark.clone(), progress: Progress::new() }];
        self.captures.open.push(Capture { mode, context, members, broken_by: None, suspect: None });
    }

    /// What any other successful call does to captures.
    pub(super) fn capture_call(&mut self, op: &Op, mark: &Mark) {
        let captures = &mut self.captures;
        let tid = mark.tid;
        match *op {
            Op::Use { work: Work::Record, .. } => captures.record(tid, op.handle(Role::Event), op.handle(Role::Stream)),
            Op::Free { role: Role::Event, handle, .. } => _ = captures.events.remove(&handle),
            _ if captures.open.is_empty() => {}
            Op::EndCapture { stream } | Op::Free { role: Role::Stream, handle: stream, .. } => {
                captures.end(tid, stream)
            }
            Op::Use { work: Work::Wait, .. } => captures.wait(mark, op.handle(Role::Event), op.handle(Role::Stream)),
            Op::Use { work, .. } if becomes_a_node(work, mark) => {
                if let Some(member) = captures.member(tid, op.handle(Role::Stream)) {
                    *member.progress.entry(member.stream).or_default() += 1;
                }
            }
            _ => {}
        }
    }

    pub(super) fn capture_failure(&mut self, op: &Op, mark: &Mark) {
        let struck: Vec<u64> =
            rules::struck_by(self, mark.tid, op, mark.result).iter().map(|it| it.began().index).collect();
        for capture in &mut self.captures.open {
            if struck.contains(&capture.began().index) {
                capture.broken_by.get_or_insert(mark.clone());
            } else if !op.is_ask() && !mark.result.is_about_capture() && capture.has(mark.tid, op.handle(Role::Stream))
            {
                capture.suspect = Some(mark.clone());
            }
        }
        let ends =
            [Code::CAPTURE_INVALIDATED, Code::CAPTURE_UNJOINED, Code::CAPTURE_WRONG_THREAD].contains(&mark.result);
        if ends && let Op::EndCapture { stream } = op {
            self.captures.end(mark.tid, *stream);
        }
    }

    /// "stream side", "stream 0x5a10" or "the default stream".
    pub fn name_of_stream(&self, stream: Handle) -> String {
        match self.resources.find(Role::Stream, stream) {
            Some(known) => known.name(),
            None if stream.is_null() => "the default stream".to_owned(),
            None => format!("stream {:#x}", stream.0),
        }
    }
}
