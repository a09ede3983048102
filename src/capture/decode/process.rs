//! One process's records as events.

use super::ops;
use super::order::Sequencer;
use super::origins::Origins;
use crate::blame::{Blamer, Program};
use crate::capture::procfs;
use crate::capture::reader::{PrimaryState, Raw};
use crate::capture::region::View;
use crate::capture::sampler::Sampled;
use crate::event::calls::ErrorQuestion;
use crate::event::wire::{self, AGENT_PREFIX, Placement, Record, UNKNOWN, kind, missed};
use crate::event::{
    Code, ErrorRead, Event, Handle, Holder, Missed, Name, Op, Origin, Pid, Purpose, Seen, Span, Tid, Total, Variable,
    WaitNews, Watch, What, Work,
};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const LONGEST_TEST: usize = 1024;

pub struct Decoder {
    pid: Pid,
    /// As the agent numbers it.
    pub(super) main_thread: u32,
    start: u64,
    time: u64,
    pub(super) origins: Origins,
    exiting: bool,
    /// What stacks have lacked so far. Each is told once.
    missed: Vec<Missed>,
    /// The pieces so far of a test's id.
    test: Vec<u8>,
    sequencer: Sequencer,
}

pub(super) fn thread_name(words: [u64; 2]) -> What {
    let bytes = [words[0].to_le_bytes(), words[1].to_le_bytes()].concat();
    What::ThreadNamed(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into())
}

impl Decoder {
    pub fn new(pid: Pid, program: Program, view: Arc<View>, start: u64) -> Decoder {
        let main_thread = view.region().header.pid.load(Relaxed) as u32;
        let watch = view.watch();
        let origins = Origins::new(pid, view, program);
        let mut decoder = Decoder {
            pid,
            main_thread,
            start,
            time: 0,
            origins,
            exiting: false,
            missed: Vec::new(),
            test: Vec::new(),
            sequencer: Sequencer::default(),
        };
        decoder.see(main_thread, Seen::Totals(Vec::new()));
        // In another PID namespace, the numbers in `/proc` are not those that the agent gives.
        if watch == Watch::Attached && pid.0 == main_thread {
            decoder.list_threads();
        }
        decoder
    }

    /// In another PID namespace the main thread has another number than the one that we know.
    fn tid(&self, tid: u32) -> Tid {
        Tid(if tid == self.main_thread { self.pid.0 } else { tid })
    }

    fn microseconds(&self, agent_time: u64) -> u64 {
        agent_time.saturating_sub(self.start) / 1000
    }

    fn event(&self, tid: u32, origin: Option<Arc<Origin>>, what: What) -> Event {
        Event { origin, ..Event::new(self.pid, self.tid(tid), self.time, what) }
    }

    pub(super) fn emit(&mut self, tid: u32, origin: Option<Arc<Origin>>, what: What) {
        self.sequencer.push(self.event(tid, origin, what));
    }

    pub(super) fn see(&mut self, tid: u32, seen: Seen) {
        self.emit(tid, None, What::Seen(seen));
    }

    /// Emits an event that is about the whole process.
    pub(super) fn tell(&mut self, what: What) {
        self.emit(self.main_thread, None, what);
    }

    fn begin_exit(&mut self) {
        if !std::mem::replace(&mut self.exiting, true) {
            self.tell(What::ExitBegan);
        }
    }

    pub fn take(&mut self, raw: Raw, blamer: &mut Blamer) {
        match raw {
            Raw::Record(record) => self.record(&record, blamer),
            Raw::Crashed(record) => {
                // A call that has begun is already on record, with its site.
                if !self.sequencer.is_open(self.tid(record.tid)) {
                    self.record(&record, blamer);
                }
            }
            Raw::Lost { lifecycle, other } => {
                self.sequencer.forget(lifecycle == 0);
                self.test.clear();
                self.tell(What::Lost { lifecycle, other });
            }
            Raw::Missed(bits) => {
                for (bit, what) in [
                    (missed::MEMORY, Missed::Memory),
                    (missed::THREADS, Missed::Threads),
                    (missed::SITES, Missed::Sites),
                    (missed::SYSTEM_CALLS, Missed::SystemCalls),
                    (missed::TOTALS, Missed::Totals),
                    (missed::THREAD_SLOTS, Missed::ThreadSlots),
                    (missed::REASONS, Missed::Reasons),
                ] {
                    if bits & bit != 0 {
                        self.tell(What::Missed(what));
                    }
                }
            }
            Raw::Snapshot(snapshot) => self.snapshot(&snapshot, blamer),
            Raw::Totals(totals) => {
                self.see(
                    self.main_thread,
                    Seen::Totals(totals.iter().map(|total| wire::Total::from_record(total).id).collect()),
                );
                for total in &totals {
                    self.total(total, blamer);
                }
            }
            Raw::Footprint(device, bytes) => self.see(self.main_thread, Seen::Footprint { device, bytes }),
            Raw::Open(tid, pushes) => {
                self.emit(tid, None, What::Closed);
                for push in pushes {
                    self.open(tid, push, blamer);
                }
            }
            Raw::Wait(Sampled { tid, time, source, news }) => {
                self.time = self.microseconds(time);
                let origin = source.map(|(hook, site)| self.origins.resolve(Some(hook), site, blamer).origin);
                self.emit(tid, origin, What::Wait(Box::new(news)));
            }
            Raw::Object(_) => {}
            Raw::Counts { calls, pairs } => self.tell(What::Counts { calls, pairs }),
        }
    }

    fn open(&mut self, tid: u32, push: Placement, blamer: &mut Blamer) {
        let origin = self.origins.resolve(Some(push.hook), push.site, blamer).origin;
        self.emit(tid, Some(origin), What::Open(Handle(push.context)));
    }

    /// After an attach, every thread's stack is unknown until that thread calls the driver.
    fn list_threads(&mut self) {
        for tid in procfs::threads(self.pid) {
            let name = procfs::read(self.pid, &format!("task/{tid}/comm"));
            if !name.is_empty() && !name.starts_with(AGENT_PREFIX) {
                self.emit(tid, None, What::ThreadNamed(name.trim_end().into()));
            }
        }
    }

    fn record(&mut self, record: &Record, blamer: &mut Blamer) {
        let Record { tid, args, .. } = *record;
        self.time = self.microseconds(record.time);
        if matches!(record.kind, kind::CALL | kind::UNTIMED_CALL | kind::BEGIN | kind::THREAD_END) {
            self.sequencer.leave(self.tid(tid));
        }
        match record.kind {
            kind::CALL | kind::UNTIMED_CALL | kind::BEGIN => self.call(record, blamer),
            kind::END => {
                if let Some(reason) = self.driver_says(record) {
                    self.sequencer.add_reason(self.tid(tid), reason);
                }
                self.sequencer.end(self.tid(tid), args[0], self.time, Code(record.result));
            }
            kind::RECALLED => self.recalled_launch(record, blamer),
            kind::FORK => {
                let origin = Some(self.origins.resolve(None, record.site, blamer).origin);
                let what = What::Call { op: Op::Fork { child: self.pid }, result: Code::SUCCESS };
                self.sequencer
                    .push(Event { origin, ..Event::new(Pid::new(args[0] as u32), Tid(tid), self.time, what) });
            }
            kind::OPEN => {
                if args[1] == 0 {
                    self.emit(tid, None, What::Closed);
                }
                self.open(tid, Placement { context: args[0], site: record.site, hook: record.hook }, blamer);
            }
            kind::TOP => self.see(tid, Seen::Top(Handle(args[0]))),
            kind::STACK => {
                let handles = args[1..].iter().copied().take(args[0] as usize).map(Handle);
                self.see(tid, Seen::Stack(handles.collect()));
            }
            kind::PRIMARY => self.primary(&PrimaryState::from_record(record)),
            kind::CONTEXT => self.see(tid, Seen::Context { device: Some(args[1] as u32), context: Handle(args[0]) }),
            kind::IN_CALLBACK => self.emit(tid, None, What::Wait(Box::new(WaitNews::InCallback))),
            kind::COLLECTING => self.see(tid, Seen::Collecting),
            kind::ERROR_READ => self.error_read(record, blamer),
            kind::TEST => self.test(record),
            kind::VARIABLE => self.variable(record, blamer),
            kind::SYNCED => self.see(tid, Seen::Synced),
            kind::MORE_LAUNCHES => self.see(tid, Seen::MoreLaunches),
            kind::THREAD_START => self.emit(tid, None, thread_name([args[0], args[1]])),
            kind::THREAD_END => self.emit(tid, None, What::ThreadEnded),
            kind::DEVICES => self.devices(),
            kind::TOTAL => self.total(record, blamer),
            phase => self.phase(phase),
        }
    }

    pub(super) fn phase(&mut self, phase: u16) {
        if matches!(phase, kind::EXIT_BEGAN | kind::SHUT_DOWN) {
            self.begin_exit();
        }
        if phase == kind::SHUT_DOWN {
            self.tell(What::DriverShutDown);
        }
    }

    fn driver_says(&self, record: &Record) -> Option<Name> {
        if record.driver_says == 0 { None } else { Some(self.origins.view.text(record.driver_says.into()).into()) }
    }

    fn call(&mut self, record: &Record, blamer: &mut Blamer) {
        let resolved = self.origins.resolve(Some(record.hook), record.site, blamer);
        if resolved.shows_exit(record.tid == self.main_thread) {
            self.begin_exit();
        }
        if let Some(missed) = resolved.missed
            && !self.missed.contains(&missed)
        {
            self.missed.push(missed);
            self.tell(What::Missed(missed));
        }
        let result = if record.kind == kind::BEGIN { Code::NEVER_RETURNED } else { Code(record.result) };
        let what = What::Call { op: ops::op(resolved.row, &record.args, result.is_ok()), result };
        let origin = match self.driver_says(record) {
            Some(reason) => resolved.origin.with_reason(reason),
            None => resolved.origin,
        };
        let mut event = self.event(record.tid, Some(origin), what);
        match record.kind {
            kind::BEGIN => {
                event.span.began = Some(self.time);
                return self.sequencer.begin(record.sequence, event);
            }
            kind::CALL => {
                let began = (record.began != 0).then_some(self.microseconds(record.began));
                event.span = Span { began, ended: Some(self.time) };
            }
            _ => {}
        }
        self.sequencer.push(event);
    }

    fn total(&mut self, record: &Record, blamer: &mut Blamer) {
        let wire::Total { id, device, context, purpose, bytes, held, count } = wire::Total::from_record(record);
        let Some(&purpose) = Purpose::ALL.get(usize::from(purpose)).filter(|purpose| !purpose.is_inferred()) else {
            return;
        };
        let context = match context {
            wire::Total::NO_CONTEXT => None,
            wire::Total::PRIMARY => Some(Handle::NULL),
            created => Some(Handle(created)),
        };
        let origin = self.origins.resolve(Some(record.hook), record.site, blamer).origin;
        let total = Total { id, device, context, purpose, bytes, held, count };
        self.emit(record.tid, Some(origin), What::Seen(Seen::Total(Box::new(total))));
    }

    fn test(&mut self, record: &Record) {
        self.test.extend(record.args.iter().flat_map(|word| word.to_le_bytes()));
        if record.result == 0 || self.test.len() > LONGEST_TEST {
            let bytes = std::mem::take(&mut self.test);
            let value = String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default());
            let id = [" (setup)", " (call)", " (teardown)"]
                .iter()
                .find_map(|phase| value.strip_suffix(phase))
                .unwrap_or(&value);
            self.tell(What::Test((!id.is_empty()).then(|| id.into())));
        }
    }

    fn error_read(&mut self, record: &Record, blamer: &mut Blamer) {
        let origin = self.origins.resolve(Some(record.hook), record.site, blamer).origin;
        let Holder::Runtime(runtime) = origin.caller.holder.clone() else { return };
        let Some(question) = ErrorQuestion::of(&origin.call) else { return };
        let read = ErrorRead { code: Code(record.args[0] as u32), runtime, question, calls_since: record.args[1] };
        self.emit(record.tid, Some(origin), What::ErrorRead(Box::new(read)));
    }

    fn variable(&mut self, record: &Record, blamer: &mut Blamer) {
        let Some(name) = wire::VARIABLES.get(record.args[0] as usize) else { return };
        let value = |place: u64| (place != UNKNOWN).then(|| self.origins.view.text(place).into());
        let variable = Variable { name: (*name).into(), was: value(record.args[1]), now: value(record.args[2]) };
        let origin = self.origins.resolve(Some(record.hook), record.site, blamer).origin;
        self.emit(record.tid, Some(origin), What::VariableChanged(Box::new(variable)));
    }

    fn recalled_launch(&mut self, record: &Record, blamer: &mut Blamer) {
        let origin = self.origins.resolve(Some(record.hook), record.site, blamer).origin;
        let what = What::Call { op: Op::Use { work: Work::Launch, args: Vec::new() }, result: Code::SUCCESS };
        self.emit(record.tid, Some(origin), what);
    }

    pub(super) fn primary(&mut self, state: &PrimaryState) {
        let (tid, device) = (self.main_thread, state.device);
        self.see(tid, Seen::Primary { device, context: Handle(state.handle), active: state.active });
        self.see(tid, Seen::Flags { device, flags: state.flags });
        if state.refcount != UNKNOWN {
            self.see(tid, Seen::Refcount { device, count: state.refcount as u32 });
        }
    }

    pub(super) fn devices(&mut self) {
        for (ordinal, info) in (0..).zip(self.origins.view.devices()) {
            self.tell(What::Device { ordinal, info: Box::new(info) });
        }
    }

    pub fn push(&mut self, event: Event) {
        self.sequencer.push(event);
    }

    /// Hands out the events that wait for nothing.
    pub fn release(&mut self, out: &mut Vec<Event>) {
        self.sequencer.release(out);
    }

    /// If the process is `dead`, the calls that had begun never returned. Otherwise they are left out.
    pub fn finish(self, dead: bool, out: &mut Vec<Event>) {
        self.sequencer.finish(dead, out);
    }
}
