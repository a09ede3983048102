//! What the driver answers to a call in a given state, and why. The product's only copy of this.
//!
//! The rules for one device are held to recordings of a real driver. Those for two devices, for
//! device faults and for kinds of resource that scripts lack follow NVIDIA's documentation.

use super::captures::{self, rules::Refusal};
use super::{Context, ContextId, Departure, Mark, Phase, Process, Resource};
use crate::event::{Code, DeviceInfo, Handle, Op, Ordinal, ResourceKind, Role, Tid, Watch, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returns(Code),
    /// A real driver may crash, or act on something else.
    Undefined,
    /// The state is not known well enough to say.
    Unknown,
}

/// Why a call cannot succeed.
#[derive(Clone, Debug)]
pub enum Reason {
    Forked(Mark),
    ShutDown,
    Poisoned(Mark),
    NoSuchDevice(Ordinal),
    /// With the call that took the last entry, if there ever was one.
    EmptyStack(Option<Box<Departure>>),
    DeadContext(ContextId),
    /// The resource died with its context.
    Lost(Resource),
    Freed(Resource),
    /// The resource belongs to another context than the one that the call works in.
    Elsewhere {
        resource: Resource,
        here: ContextId,
    },
    /// The call takes only the current context, and that is `here`.
    NotCurrent {
        context: ContextId,
        here: ContextId,
    },
    NoReference(Ordinal),
    /// The handle is null, or what a failed call has left.
    Null(Role),
    ZeroSize,
    TooLarge,
    DestroyPrimary,
    /// Some of the range has been registered before.
    Registered(Resource),
    Capture(Box<Refusal>),
    /// The context has a capture going on, which began with this call.
    Capturing(Mark),
}

#[derive(Clone, Debug)]
pub struct Prediction {
    pub outcome: Outcome,
    pub reason: Option<Reason>,
}

/// What `op` would return if thread `tid` called it now.
pub fn predict(process: &Process, tid: Tid, op: &Op) -> Prediction {
    let found = Obstacles::of(process, tid, op);
    match found.list.into_iter().next() {
        Some((outcome, reason)) => Prediction { outcome, reason: Some(reason) },
        None if found.blind => Prediction { outcome: Outcome::Unknown, reason: None },
        None => Prediction { outcome: Outcome::Returns(Code::SUCCESS), reason: None },
    }
}

/// Why `op` failed with `code`, if the state explains it. Of several obstacles this is the deepest,
/// where `predict` gives the one that the driver meets first.
pub fn explain(process: &Process, tid: Tid, op: &Op, code: Code) -> Option<Reason> {
    let reasons = Obstacles::of(process, tid, op).list.into_iter().map(|(_, reason)| reason);
    reasons.filter(|reason| reason.can_give(code)).min_by_key(|reason| match reason {
        Reason::Forked(_) | Reason::ShutDown | Reason::Poisoned(_) => 0,
        Reason::Lost(_) => 1,
        _ => 2,
    })
}

impl Reason {
    /// One cause gives several codes, but not just any: a dead stream does not exhaust memory.
    fn can_give(&self, code: Code) -> bool {
        let crashed = code == Code::NEVER_RETURNED;
        let no_context = code == Code::INVALID_CONTEXT || code == Code::CONTEXT_IS_DESTROYED;
        let bad_argument = no_context || code == Code::INVALID_VALUE || code == Code::INVALID_HANDLE;
        match self {
            Reason::Forked(_) => true,
            Reason::ShutDown => code == Code::DEINITIALIZED,
            Reason::Poisoned(_) => code.is_sticky(),
            Reason::NoSuchDevice(_) => code == Code::INVALID_DEVICE,
            Reason::EmptyStack(_) | Reason::NoReference(_) | Reason::DestroyPrimary => no_context,
            Reason::NotCurrent { .. } => code == Code::INVALID_CONTEXT,
            Reason::DeadContext(_) | Reason::Lost(_) => bad_argument || crashed || code == Code::STREAM_DETACHED,
            Reason::Freed(_) => bad_argument || crashed || code == Code::NOT_REGISTERED,
            Reason::Registered(_) => code == Code::ALREADY_REGISTERED,
            Reason::Capture(refusal) => code == refusal.code,
            Reason::Capturing(_) => false,
            Reason::Elsewhere { .. } | Reason::Null(_) | Reason::ZeroSize => bad_argument,
            Reason::TooLarge => code == Code::OUT_OF_MEMORY,
        }
    }
}

/// Everything that stands in a call's way, in the order in which the driver checks.
struct Obstacles<'a> {
    process: &'a Process,
    tid: Tid,
    list: Vec<(Outcome, Reason)>,
    blind: bool,
}

impl<'a> Obstacles<'a> {
    fn of(process: &'a Process, tid: Tid, op: &Op) -> Obstacles<'a> {
        let mut found = Obstacles { process, tid, list: Vec::new(), blind: process.gaps.is_open() };
        if !matches!(op, Op::Fork { .. }) {
            found.check_process(op);
        }
        if !process.gaps.is_open() {
            found.check_first(op);
            found.check_op(op);
            found.check_captures(op);
        }
        found
    }

    fn fail(&mut self, code: Code, reason: Reason) {
        self.list.push((Outcome::Returns(code), reason));
    }

    fn check_process(&mut self, op: &Op) {
        if self.process.phase == Phase::ShutDown {
            self.fail(Code::DEINITIALIZED, Reason::ShutDown);
        }
        if let Some(fork) = &self.process.start.forked {
            self.fail(Code::NOT_INITIALIZED, Reason::Forked(fork.clone()));
        }
        let reaches_device = op.is_work() || matches!(op, Op::Free { .. } | Op::Create { .. } | Op::Retain { .. });
        if let Some(fault) = &self.process.poisoned
            && reaches_device
        {
            self.fail(fault.result, Reason::Poisoned(fault.clone()));
        }
    }

    /// What the driver looks at before anything else that `check_op` finds.
    fn check_first(&mut self, op: &Op) {
        let stream = op.handle(Role::Stream);
        match *op {
            _ if stream == Handle::NO_STREAM => self.fail(Code::INVALID_HANDLE, Reason::Null(Role::Stream)),
            Op::Free { role, handle: Handle::NULL, .. } if role != Role::Memory => {
                self.need_resource(role, Handle::NULL);
            }
            Op::Use { work: Work::Sync, ref args } => self.need_not_null(args),
            Op::Use { work: work @ (Work::Launch | Work::Record | Work::Wait), ref args }
                if args.contains(&(Role::Stream, stream)) =>
            {
                // The default stream is the current context's.
                if stream.is_null() {
                    self.need_context();
                } else {
                    self.need_resource(Role::Stream, stream);
                }
                // A wait is also refused for its event's capture, but only once the event is known to be alive.
                if work != Work::Wait || op.handle(Role::Event).is_null() {
                    self.check_captures(op);
                }
                self.need_not_null(args);
            }
            _ => {}
        }
    }

    fn need_not_null(&mut self, args: &[(Role, Handle)]) {
        for role in [Role::Function, Role::Event] {
            if args.contains(&(role, Handle::NULL)) {
                self.need_resource(role, Handle::NULL);
            }
        }
    }

    fn check_op(&mut self, op: &Op) {
        match *op {
            Op::Init | Op::Fork { .. } | Op::GreenAlias { .. } => {}
            Op::Retain { device, .. }
            | Op::Reset { device, .. }
            | Op::Create { device, .. }
            | Op::GreenCreate { device, .. }
            | Op::Release { device, legacy: true }
            | Op::Flags { device: Some(device), .. } => self.need_device(device),
            Op::Release { device, legacy: false } => {
                self.need_device(device);
                match self.process.refcount(device) {
                    Some(0) => self.fail(Code::INVALID_CONTEXT, Reason::NoReference(device)),
                    Some(_) => {}
                    None => self.blind = true,
                }
            }
            Op::Destroy { context } if self.process.context_at(context).is_some_and(Context::is_primary) => {
                self.fail(Code::INVALID_CONTEXT, Reason::DestroyPrimary);
            }
            Op::Destroy { context } | Op::Push { context } if context.is_null() => {
                self.fail(Code::INVALID_VALUE, Reason::Null(Role::Context));
            }
            Op::Destroy { context } | Op::GreenDestroy { green: context } => {
                self.need_alive(self.process.context_at(context));
            }
            Op::Detach { context } => self.need_current(self.process.context_at(context)),
            Op::Push { context } | Op::Set { context } => {
                if let Some(stale @ Context { stale: true, .. }) = self.process.context_at(context) {
                    self.list.push((Outcome::Undefined, Reason::DeadContext(stale.id)));
                }
            }
            Op::Pop => self.need_entry(),
            Op::Attach | Op::Flags { device: None, .. } => self.need_context(),
            Op::Make { kind: ResourceKind::Registered, handle, bytes, .. } => self.check_registration(handle, bytes),
            Op::Make { kind: ResourceKind::Imported | ResourceKind::Event, .. } => self.need_context(),
            Op::Make { kind, bytes, within, .. } => self.check_make(kind, bytes, within),
            Op::Free { .. } | Op::Export { .. } => {
                self.need_live_top();
                // A capture forbids the call whatever the address is.
                if matches!(op, Op::Free { role: Role::Memory, stream: Handle::NULL, .. }) {
                    self.check_captures(op);
                }
                for (role, handle) in op.handles().into_iter().filter(|(_, handle)| !handle.is_null()) {
                    self.need_resource(role, handle);
                }
            }
            Op::BeginCapture { stream, .. } | Op::EndCapture { stream } if stream.is_null() => self.blind = true,
            Op::BeginCapture { stream, .. } | Op::EndCapture { stream } => match stream {
                Handle::PER_THREAD_STREAM => self.need_context(),
                _ => self.need_resource(Role::Stream, stream),
            },
            Op::Use { work, ref args } => self.check_use(work, args),
        }
    }

    fn check_captures(&mut self, op: &Op) {
        if let Some(refusal) = captures::rules::refuses(self.process, self.tid, op) {
            self.fail(refusal.code, Reason::Capture(Box::new(refusal)));
        }
        let would_kill = match *op {
            Op::Release { device, .. } => self.process.refcount(device) == Some(1),
            _ => true,
        };
        if would_kill
            && let Some(context) = self.process.endangered_by(op)
            && let Some(capture) = self.process.captures.open.iter().find(|it| it.context == Some(context.id))
        {
            self.list.push((Outcome::Undefined, Reason::Capturing(capture.began().clone())));
        }
    }

    fn check_registration(&mut self, start: Handle, bytes: u64) {
        self.need_context();
        let last = Handle(start.0.saturating_add(bytes.saturating_sub(1)));
        let mut ends =
            [start, last].into_iter().filter_map(|address| self.process.resources.find(Role::Memory, address));
        if let Some(earlier) = ends.find(|earlier| self.process.is_live(earlier)) {
            self.fail(Code::ALREADY_REGISTERED, Reason::Registered(earlier.clone()));
        }
    }

    fn need_device(&mut self, device: Ordinal) {
        if !self.process.devices.is_empty() && !self.process.devices.contains_key(&device) {
            self.fail(Code::INVALID_DEVICE, Reason::NoSuchDevice(device));
        }
    }

    fn need_entry(&mut self) {
        match self.process.threads.get(&self.tid) {
            Some(thread) if thread.is_known_empty() => {
                let last = thread.departures.last().cloned().map(Box::new);
                self.fail(Code::INVALID_CONTEXT, Reason::EmptyStack(last));
            }
            Some(thread) => self.blind |= thread.stack.is_empty(),
            None if self.process.watch == Watch::Attached => self.blind = true,
            None => self.fail(Code::INVALID_CONTEXT, Reason::EmptyStack(None)),
        }
    }

    fn need_context(&mut self) {
        self.need_entry();
        self.need_live_top();
    }

    /// An entry that dangles on a stack is refused cleanly, whatever has been created since.
    fn need_live_top(&mut self) {
        let Some(top) = self.process.top(self.tid) else { return };
        match self.process.context_of(top) {
            Some(context) if !context.is_alive() => {
                self.fail(Code::CONTEXT_IS_DESTROYED, Reason::DeadContext(context.id))
            }
            Some(_) => {}
            None => self.blind = true,
        }
    }

    fn need_alive(&mut self, context: Option<&Context>) {
        match context {
            Some(context) if context.stale => {
                self.list.push((Outcome::Undefined, Reason::DeadContext(context.id)));
            }
            Some(context) if !context.is_alive() => {
                self.fail(Code::CONTEXT_IS_DESTROYED, Reason::DeadContext(context.id));
            }
            Some(_) => {}
            None => self.blind = true,
        }
    }

    fn need_current(&mut self, context: Option<&Context>) {
        self.need_alive(context);
        self.need_entry();
        if let Some(context) = context
            && let Some(here) = self.process.current(self.tid)
            && context.id != here.id
        {
            self.fail(Code::INVALID_CONTEXT, Reason::NotCurrent { context: context.id, here: here.id });
        }
    }

    fn check_make(&mut self, kind: ResourceKind, bytes: u64, within: Handle) {
        if kind == ResourceKind::Stream && !within.is_null() {
            return self.need_alive(self.process.context_at(within));
        }
        if kind.needs_context() {
            self.need_context();
        }
        if !within.is_default_stream() {
            self.need_resource(if kind.is_part() { Role::Module } else { Role::Stream }, within);
        }
        if kind != ResourceKind::Buffer {
            return;
        }
        if bytes == 0 {
            self.fail(Code::INVALID_VALUE, Reason::ZeroSize);
        }
        let Some(&Context { device: Some(device), .. }) = self.process.workplace(self.tid) else { return };
        let Some(&DeviceInfo { bytes: Some(capacity), .. }) = self.process.devices.get(&device) else { return };
        let mut wanted = bytes;
        for context in self.process.live_contexts() {
            if context.device == Some(device) {
                wanted = wanted.saturating_add(context.holdings.bytes());
            }
        }
        if wanted > capacity {
            self.fail(Code::OUT_OF_MEMORY, Reason::TooLarge);
        }
    }

    fn need_resource(&mut self, role: Role, handle: Handle) {
        if role == Role::Context {
            return self.need_alive(self.process.context_at(handle));
        }
        let invalid = if role == Role::Memory { Code::INVALID_VALUE } else { Code::INVALID_HANDLE };
        let Some(resource) = self.process.resources.find(role, handle) else {
            if handle.is_null() {
                self.fail(invalid, Reason::Null(role));
            } else {
                self.blind = true;
            }
            return;
        };
        let outcome =
            if matches!(role, Role::Stream | Role::Event) { Outcome::Undefined } else { Outcome::Returns(invalid) };
        let module = self.process.resources.find(Role::Module, resource.within);
        if resource.freed.is_some() {
            self.list.push((outcome, Reason::Freed(resource.clone())));
        } else if let Some(module) = module
            && module.freed.is_some()
        {
            self.list.push((outcome, Reason::Freed(module.clone())));
        } else if self.process.lost_with(resource).is_some() {
            self.list.push((outcome, Reason::Lost(resource.clone())));
        } else if let Some(green) = self.process.green_of(resource)
            && !green.is_alive()
        {
            self.fail(Code::STREAM_DETACHED, Reason::DeadContext(green.id));
        }
    }

    fn check_use(&mut self, work: Work, args: &[(Role, Handle)]) {
        let must_match = matches!(work, Work::Launch | Work::Record);
        let stream = args.iter().find(|(role, handle)| *role == Role::Stream && !handle.is_default_stream());
        if let Some(&(role, handle)) = stream {
            self.need_resource(role, handle);
            if must_match && let Some(known) = self.process.resources.find(role, handle) {
                self.need_same_context(args, known.context);
            }
        }
        // A call takes its context from its stream or its event, and then needs none on the stack.
        let names_context = args.iter().any(|(role, handle)| *role == Role::Context && !handle.is_null());
        let stack_is_empty = self.process.top(self.tid).is_none();
        let has_own = match work {
            Work::Launch | Work::Record | Work::Wait => stream.is_some(),
            Work::Sync => stream.is_some() || args.iter().any(|(role, _)| *role != Role::Stream),
            _ => false,
        };
        if !(names_context || has_own && stack_is_empty) {
            self.need_context();
        }
        for &(role, handle) in args {
            // Host memory can be copied whether or not it is registered.
            let is_host =
                self.process.resources.find(role, handle).is_some_and(|it| it.kind == ResourceKind::Registered);
            if role != Role::Stream && !is_host && !(role == Role::Context && handle.is_null()) {
                self.need_resource(role, handle);
            }
        }
        if must_match && stream.is_none() {
            self.need_same_context(args, self.process.workplace(self.tid).map(|context| context.id));
        }
    }

    /// A kernel or an event works only in its own context.
    fn need_same_context(&mut self, args: &[(Role, Handle)], here: Option<ContextId>) {
        let Some(here) = here else { return };
        for &(role, handle) in args {
            if matches!(role, Role::Function | Role::Event)
                && let Some(resource) = self.process.resources.find(role, handle)
                && resource.context.unwrap_or(here) != here
            {
                let reason = match self.process.lost_with(resource) {
                    Some(_) => Reason::Lost(resource.clone()),
                    None => Reason::Elsewhere { resource: resource.clone(), here },
                };
                self.fail(Code::INVALID_HANDLE, reason);
            }
        }
    }
}
