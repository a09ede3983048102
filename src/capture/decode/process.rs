//! One process's records as events, in order.

use super::origins::Origins;
use crate::blame::{Blamer, Program};
use crate::capture::procfs;
use crate::capture::region::View;
use crate::capture::tap::{Entry, Raw, Snapshot};
use crate::event::wire::{AGENT_PREFIX, Record, Site, UNKNOWN, kind, state};
use crate::event::{Code, DeviceInfo, Event, Handle, Name, Op, Origin, Pid, Seen, Tid, Watch, What, Work};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Later events wait this long, or until there are this many, for a call that has begun to end.
const PATIENCE: (Duration, usize) = (Duration::from_secs(2), 100_000);
const MOST_OVERDUE: usize = 4096;

pub struct Decoder {
    pid: Pid,
    main_thread: u32,
    start: u64,
    time: u64,
    origins: Origins,
    exiting: bool,
    /// Events in order. One whose call has not ended has its sequence number and holds up the rest.
    queue: VecDeque<(Event, Option<(u64, Instant)>)>,
    /// Calls that took too long, and so take their place when they end.
    overdue: BTreeMap<u64, Event>,
}

fn thread_name(words: [u64; 2]) -> What {
    let bytes = [words[0].to_le_bytes(), words[1].to_le_bytes()].concat();
    What::ThreadNamed(String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into())
}

fn watch_of(view: &View) -> Watch {
    let header = &view.region().header;
    match view.state() {
        state::WAITING => Watch::NoCuda,
        state::UNKNOWN_STUBS => {
            let (slots, exports) = (header.slots.load(Relaxed), header.exports.load(Relaxed));
            Watch::Unhooked(format!("this driver's stubs have an unknown shape ({slots} of {exports} recognised), so nothing was touched. Please report the driver's version").into())
        }
        _ if header.attached.load(Relaxed) != 0 => Watch::Attached,
        _ => Watch::FromStart,
    }
}

impl Decoder {
    /// Returns the process's announcement too. `inherited` names a process after its parent.
    pub fn new(
        pid: Pid,
        parent: Option<Pid>,
        view: Arc<View>,
        start: u64,
        inherited: impl Fn(Option<Pid>) -> Name,
    ) -> (Decoder, What) {
        let header = &view.region().header;
        let parent = parent.or(Some(Pid(header.parent.load(Relaxed) as u32)));
        let arguments: Vec<String> =
            view.text(header.arguments.load(Relaxed)).split_terminator('\x1f').map(str::to_owned).collect();
        let name = Program::name_from(&arguments).unwrap_or_else(|| inherited(parent));
        let program = Program {
            name: name.clone(),
            executable: view.text(header.executable.load(Relaxed)),
            root: procfs::foreign_root(pid),
        };
        let (main_thread, announcement) =
            (header.pid.load(Relaxed) as u32, What::Process { parent, name, watch: watch_of(&view) });
        let mut decoder = Decoder {
            pid,
            main_thread,
            start,
            time: 0,
            origins: Origins::new(view, program),
            exiting: false,
            queue: VecDeque::new(),
            overdue: BTreeMap::new(),
        };
        if matches!(announcement, What::Process { watch: Watch::Attached, .. }) {
            decoder.list_threads();
        }
        (decoder, announcement)
    }

    fn emit(&mut self, tid: u32, origin: Option<Arc<Origin>>, what: What) {
        // In another PID namespace the main thread has another number than the one that we know.
        let tid = Tid(if tid == self.main_thread { self.pid.0 } else { tid });
        self.queue.push_back((Event { time: self.time, pid: self.pid, tid, origin, what }, None));
    }

    fn see(&mut self, tid: u32, seen: Seen) {
        self.emit(tid, None, What::Seen(seen));
    }

    fn begin_exit(&mut self) {
        if !std::mem::replace(&mut self.exiting, true) {
            self.emit(self.main_thread, None, What::ExitBegan);
        }
    }

    pub fn take(&mut self, raw: Raw, blamer: &mut Blamer) {
        match raw {
            Raw::Record(record) => self.record(&record, blamer),
            Raw::Lost { lifecycle, other } => {
                // A call's end may be among what was lost. Only a free ends in the other ring.
                self.give_up_waiting(|event| {
                    lifecycle > 0 || matches!(event.what, What::Call { op: Op::Free { .. }, .. })
                });
                self.emit(self.main_thread, None, What::Lost { lifecycle, other });
            }
            Raw::Snapshot(snapshot) => self.snapshot(&snapshot, blamer),
            Raw::Open(tid, pushes) => {
                self.emit(tid, None, What::Closed);
                pushes.into_iter().for_each(|push| self.open(tid, push, blamer));
            }
            Raw::Counts { calls, pairs } => self.emit(self.main_thread, None, What::Counts { calls, pairs }),
        }
    }

    fn open(&mut self, tid: u32, push: Entry, blamer: &mut Blamer) {
        let origin = self.origins.resolve(Some(push.hook), push.site, blamer).origin;
        self.emit(tid, Some(origin), What::Open(Handle(push.context)));
    }

    /// After an attach, every thread's stack is unknown until that thread calls the driver.
    fn list_threads(&mut self) {
        // In another PID namespace, the numbers in `/proc` are not those that the agent gives.
        for tid in procfs::threads(self.pid).filter(|_| self.pid.0 == self.main_thread).collect::<Vec<_>>() {
            let name = procfs::read(self.pid, &format!("task/{tid}/comm"));
            if !name.is_empty() && !name.starts_with(AGENT_PREFIX) {
                self.emit(tid, None, What::ThreadNamed(name.trim_end().into()));
            }
        }
    }

    fn record(&mut self, record: &Record, blamer: &mut Blamer) {
        let Record { tid, args, .. } = *record;
        self.time = record.time.saturating_sub(self.start) / 1000;
        match record.kind {
            kind::CALL | kind::BEGIN => self.call(record, blamer),
            kind::END => self.end(args[0], Code(record.result)),
            kind::RECALLED => {
                let mut origin = (*self.origins.resolve(Some(record.hook), record.site, blamer).origin).clone();
                origin.caller.inferred = true;
                self.emit(
                    tid,
                    Some(Arc::new(origin)),
                    What::Call { op: Op::Use { work: Work::Launch, args: Vec::new() }, result: Code::SUCCESS },
                );
            }
            kind::FORK => {
                let origin = Some(self.origins.resolve(None, record.site, blamer).origin);
                let what = What::Call { op: Op::Fork { child: self.pid }, result: Code::SUCCESS };
                self.queue.push_back((
                    Event { time: self.time, pid: Pid(args[0] as u32), tid: Tid(tid), origin, what },
                    None,
                ));
            }
            kind::OPEN => {
                if args[1] == 0 {
                    self.emit(tid, None, What::Closed);
                }
                self.open(tid, Entry { context: args[0], site: record.site, hook: record.hook }, blamer);
            }
            kind::TOP => self.see(tid, Seen::Top(Handle(args[0]))),
            kind::STACK => self
                .see(tid, Seen::Stack(args[1..].iter().take(args[0] as usize).map(|handle| Handle(*handle)).collect())),
            kind::PRIMARY => self.primary([args[0], args[1], args[2], args[3], args[4]]),
            kind::CONTEXT => self.see(tid, Seen::Context { device: Some(args[1] as u32), context: Handle(args[0]) }),
            kind::SYNCED => self.see(tid, Seen::Synced),
            kind::THREAD_START => self.emit(tid, None, thread_name([args[0], args[1]])),
            kind::THREAD_END => self.emit(tid, None, What::ThreadEnded),
            kind::DEVICES => self.devices(),
            phase => self.phase(phase),
        }
    }

    fn phase(&mut self, phase: u16) {
        if matches!(phase, kind::EXIT_BEGAN | kind::SHUT_DOWN) {
            self.begin_exit();
        }
        if phase == kind::SHUT_DOWN {
            self.emit(self.main_thread, None, What::DriverShutDown);
        }
    }

    fn call(&mut self, record: &Record, blamer: &mut Blamer) {
        let begun = record.kind == kind::BEGIN;
        let result = if begun { Code::NEVER_RETURNED } else { Code(record.result) };
        // A crash inside a call that has begun is already on record, with its site.
        let waiting = self
            .queue
            .iter()
            .filter(|(_, waiting)| waiting.is_some())
            .map(|(event, _)| event)
            .chain(self.overdue.values());
        if !begun && result == Code::NEVER_RETURNED && waiting.into_iter().any(|event| event.tid.0 == record.tid) {
            return;
        }
        let resolved = self.origins.resolve(Some(record.hook), record.site, blamer);
        if resolved.shows_exit(record.tid == self.main_thread) {
            self.begin_exit();
        }
        self.emit(
            record.tid,
            Some(resolved.origin),
            What::Call { op: resolved.function.op(&record.args, result.is_ok()), result },
        );
        if let Some((_, waiting)) = self.queue.back_mut().filter(|_| begun) {
            *waiting = Some((record.sequence, Instant::now()));
        }
    }

    fn end(&mut self, begun: u64, code: Code) {
        if let Some(event) = self.overdue.remove(&begun) {
            self.queue.push_back((Event { time: self.time, ..event }, Some((begun, Instant::now()))));
        }
        if let Some((event, waiting)) =
            self.queue.iter_mut().rfind(|(_, waiting)| waiting.is_some_and(|(sequence, _)| sequence == begun))
        {
            *waiting = None;
            if let What::Call { result, .. } = &mut event.what {
                *result = code;
            }
        }
    }

    fn primary(&mut self, [device, handle, active, flags, refcount]: [u64; 5]) {
        let (tid, device) = (self.main_thread, device as u32);
        self.see(tid, Seen::Primary { device, context: Handle(handle), active: active != 0 });
        self.see(tid, Seen::Flags { device, flags: flags as u32 });
        if refcount != UNKNOWN {
            self.see(tid, Seen::Refcount { device, count: refcount as u32 });
        }
    }

    fn devices(&mut self) {
        let view = self.origins.view.clone();
        let region = view.region();
        for (ordinal, slot) in (0..).zip(&region.devices).take(region.header.devices.load(Relaxed) as usize) {
            let uuid =
                (u128::from(slot.uuid[0].load(Relaxed)) | u128::from(slot.uuid[1].load(Relaxed)) << 64).to_le_bytes();
            let uuid = (uuid != [0; 16]).then(|| DeviceInfo::spell_uuid(uuid));
            let info = DeviceInfo {
                name: view.text(slot.name.load(Relaxed)).into(),
                uuid,
                bytes: Some(slot.bytes.load(Relaxed)).filter(|bytes| *bytes > 0),
            };
            self.emit(self.main_thread, None, What::Device { ordinal, info: Box::new(info) });
        }
    }

    fn snapshot(&mut self, snapshot: &Snapshot, blamer: &mut Blamer) {
        self.emit(self.main_thread, None, What::SnapshotBegan);
        self.devices();
        let mut resolve = |origins: &mut Origins, hook, site: Site| {
            (site != Site::default()).then(|| origins.resolve(Some(hook), site, blamer))
        };
        for held in &snapshot.contexts {
            let resolved = resolve(&mut self.origins, held.hook, held.site);
            if resolved.as_ref().is_none_or(|resolved| !resolved.function.is_green()) {
                self.emit(
                    held.tid,
                    resolved.map(|resolved| resolved.origin),
                    What::Seen(Seen::Context { device: Some(held.device), context: Handle(held.value) }),
                );
            }
        }
        // References are taken before they are given back.
        let mut references = snapshot.references.clone();
        references.sort_by_key(|held| (held.value as i64) < 0);
        for held in references {
            let origin = resolve(&mut self.origins, held.hook, held.site).map(|resolved| resolved.origin);
            self.emit(held.tid, origin, What::Seen(Seen::References { device: held.device, count: held.value as i64 }));
        }
        snapshot.primaries.iter().for_each(|primary| self.primary(*primary));
        for thread in &snapshot.threads {
            self.emit(thread.tid, None, thread_name(thread.name));
            self.see(thread.tid, if thread.stack.is_some() { Seen::Stack(Vec::new()) } else { Seen::Unknown });
            for entry in thread.stack.iter().flatten() {
                let resolved = resolve(&mut self.origins, entry.hook, entry.site);
                let pushed = resolved.as_ref().is_some_and(|resolved| resolved.function.pushes());
                self.emit(
                    thread.tid,
                    resolved.map(|resolved| resolved.origin),
                    What::Seen(Seen::Entry { context: Handle(entry.context), pushed }),
                );
            }
        }
        self.emit(self.main_thread, None, What::SnapshotEnded);
        self.phase(snapshot.phase as u16);
    }

    fn give_up_waiting(&mut self, hopeless: impl Fn(&Event) -> bool) {
        self.queue.retain(|(event, waiting)| waiting.is_none() || !hopeless(event));
        self.overdue.retain(|_, event| !hopeless(event));
    }

    /// Hands out the events that wait for nothing.
    pub fn release(&mut self, out: &mut Vec<Event>) {
        while let Some((_, waiting)) = self.queue.front() {
            if waiting.is_some_and(|(_, since)| since.elapsed() < PATIENCE.0 && self.queue.len() < PATIENCE.1) {
                return;
            }
            match self.queue.pop_front() {
                Some((event, Some((sequence, _)))) if self.overdue.len() < MOST_OVERDUE => {
                    drop(self.overdue.insert(sequence, event))
                }
                Some((event, None)) => out.push(event),
                _ => {}
            }
        }
    }

    /// If the process is `dead`, the calls that had begun never returned. Otherwise they are left out.
    pub fn finish(mut self, dead: bool, out: &mut Vec<Event>) {
        if !dead {
            self.give_up_waiting(|_| true);
        }
        out.extend(self.queue.into_iter().map(|(event, _)| event).chain(self.overdue.into_values()));
    }
}
