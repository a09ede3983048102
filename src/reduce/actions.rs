//! The script's action for a real call, and the script's names for what calls make.

use crate::diagnose::Finding;
use crate::event::calls::{Class, NON_BLOCKING, SCHEDULING};
use crate::event::{Code, Handle, Name, Op, Ordinal, Pid, ResourceKind, Role, Tid, Work};
use crate::script::{Action, ContextName, Policy};
use crate::world::{ContextId, ContextKind, Mark, Process};
use std::collections::HashMap;

/// Of like calls, by one owner on one thread in one context, only the first few are kept.
const ALIKE: u32 = 2;
const LARGEST_BUFFER: u64 = 64 << 20;
/// The module that stands for every kernel in a capture.
pub const ANY_KERNEL: &str = "kernels";

pub struct Actions {
    /// The process of the finding.
    pid: Pid,
    /// Whether its error is a device fault.
    is_device_fault: bool,
    /// Whether it is about a capture or an event, so that streams, events and the lack of a sync matter.
    is_about_order: bool,
    primaries: HashMap<Handle, Ordinal>,
    /// The key is the index of the event that made the resource.
    resources: HashMap<u64, Name>,
    contexts: HashMap<ContextId, Name>,
    counters: HashMap<&'static str, u32>,
    alike: HashMap<(Name, Tid, Option<ContextId>, Option<Class>), u32>,
    /// Stand-ins for what each owner had in a context before an attach.
    pub older: HashMap<Name, Name>,
}

impl Actions {
    pub fn new(pid: Pid, finding: &Finding, primaries: HashMap<Handle, Ordinal>) -> Actions {
        let is_ordering =
            |call: &Mark| matches!(call.origin.class(), Some(Class::BeginCapture | Class::Free(Role::Event)));
        Actions {
            pid,
            is_device_fault: matches!(&finding.failed, Some(failed) if failed.result.is_sticky()),
            is_about_order: finding.calls().any(|(_, call)| is_ordering(call)),
            primaries,
            resources: HashMap::new(),
            contexts: HashMap::new(),
            counters: HashMap::new(),
            alike: HashMap::new(),
            older: HashMap::new(),
        }
    }

    pub fn fresh_name(&mut self, prefix: &'static str) -> Name {
        let count = self.counters.entry(prefix).or_default();
        *count += 1;
        format!("{prefix}{count}").into()
    }

    pub fn context(&self, process: &Process, handle: Handle) -> Option<ContextName> {
        Some(match process.context_at(handle) {
            _ if handle.is_null() => ContextName::None,
            Some(context) if context.kind == ContextKind::Created => {
                ContextName::Created(self.contexts.get(&context.id)?.clone())
            }
            Some(context) => ContextName::Primary(context.device?),
            None => ContextName::Primary(*self.primaries.get(&handle)?),
        })
    }

    fn is_among_first(&mut self, process: &Process, op: &Op, mark: &Mark) -> bool {
        let context = process.workplace(mark.tid).map(|context| context.id);
        let count = self.alike.entry((mark.owner().clone(), mark.tid, context, op.class())).or_default();
        *count = count.saturating_add(1);
        *count <= ALIKE
    }

    fn name_of(&self, process: &Process, role: Role, handle: Handle) -> Option<Name> {
        let resource = process.resources.find(role, handle)?;
        let module = process.resources.find(Role::Module, resource.within);
        self.resources.get(&module.unwrap_or(resource).made.index).cloned()
    }

    /// Returns None for a call that scripts lack, or that need not be shown. A call that `matters` is always shown.
    pub fn action(&mut self, process: &Process, op: &Op, mark: &Mark, matters: bool) -> Option<Action> {
        Some(match *op {
            // After shutdown, what a call was given makes no difference.
            Op::Free { .. } | Op::Use { .. } if mark.result == Code::DEINITIALIZED => Action::Sync,
            // This is how the runtime finds out that its context was destroyed, and it has an error of its own for that.
            Op::Use { work: Work::Ask, .. }
                if mark.result == Code::INVALID_CONTEXT
                    && process.current(mark.tid).is_some_and(|context| !context.is_alive()) =>
            {
                Action::Malloc { name: self.fresh_name("buffer"), bytes: 1 << 20 }
            }
            Op::Init => Action::Init,
            Op::Fork { child } if child == self.pid => Action::Fork("child".into()),
            Op::Retain { device, .. } | Op::GreenCreate { device, .. } => Action::Acquire { device },
            Op::Release { device, legacy } => Action::Release { device, legacy },
            Op::GreenDestroy { green } => Action::Release { device: process.context_at(green)?.device?, legacy: false },
            Op::Reset { device, legacy } => Action::Reset { device, legacy },
            Op::Flags { device, flags } => Action::Flags {
                device: process.flags_target(mark.tid, device)?,
                policy: Policy::ALL.into_iter().find(|policy| *policy as u32 == flags & SCHEDULING)?,
            },
            Op::Create { device, .. } => {
                let name = self.fresh_name("ctx");
                self.contexts.insert(process.next_context(), name.clone());
                Action::Create { name, device }
            }
            Op::Destroy { context } => Action::Destroy(self.context(process, context)?),
            Op::Detach { context } if process.context_at(context)?.attached == 0 => {
                match self.context(process, context)? {
                    created @ ContextName::Created(_) => Action::Destroy(created),
                    _ => return None,
                }
            }
            Op::Push { context } => Action::Push(self.context(process, context)?),
            Op::Set { context } => Action::Set(self.context(process, context)?),
            Op::Pop => Action::Pop,
            Op::Make { kind, bytes, within, flags, .. }
                if kind.dies_with_context()
                    && kind != ResourceKind::Registered
                    && within.is_null()
                    && (self.is_among_first(process, op, mark) || matters) =>
            {
                self.make(kind, bytes, flags, mark)
            }

            // The script's free has no stream, so it cannot show that the stream was the stale one.
            Op::Free { stream, .. }
                if !mark.result.is_ok()
                    && process.resources.find(Role::Stream, stream).is_some_and(|it| it.freed.is_some()) =>
            {
                return None;
            }
            Op::Free { role, handle, .. } => self.free(process, role, handle)?,
            Op::BeginCapture { stream, mode } if self.is_about_order && matters => {
                Action::Capture { stream: self.name_of(process, Role::Stream, stream)?, mode }
            }
            Op::EndCapture { stream } if self.is_about_order => {
                Action::EndCapture(self.name_of(process, Role::Stream, stream)?)
            }
            Op::Use { work, .. }
                if self.is_about_order && (matters || !process.captures.open.is_empty() && work != Work::Ask) =>
            {
                self.ordered(process, work, op)?
            }
            Op::Use { work: Work::Record, .. } if self.is_about_order => self.ordered(process, Work::Record, op)?,
            Op::Use { work: Work::Launch, .. } if self.is_device_fault && matters => Action::Fault,
            Op::Use { work, ref args } if matters || work != Work::Ask && self.is_among_first(process, op, mark) => {
                self.work(process, args, mark)
            }
            _ => return None,
        })
    }

    fn make(&mut self, kind: ResourceKind, bytes: u64, flags: u32, mark: &Mark) -> Action {
        let name = self.fresh_name(match kind.role() {
            Role::Memory => "buffer",
            Role::Stream => "stream",
            Role::Event if self.is_about_order => "event",
            _ => "module",
        });
        self.resources.insert(mark.index, name.clone());
        match kind.role() {
            Role::Memory => Action::Alloc { name, bytes: bytes.clamp(1, LARGEST_BUFFER) },
            Role::Stream => Action::Stream { name, non_blocking: self.is_about_order && flags & NON_BLOCKING != 0 },
            Role::Event if self.is_about_order => Action::Event(name),
            // An event, like a kernel, works only in its own context, so a module stands for it.
            _ => Action::Load(name),
        }
    }

    fn free(&self, process: &Process, role: Role, handle: Handle) -> Option<Action> {
        let name = self.name_of(process, role, handle)?;
        match role {
            Role::Memory => Some(Action::Free(name)),
            Role::Stream => {
                process.is_live(process.resources.find(role, handle)?).then_some(Action::DestroyStream(name))
            }
            Role::Event if self.is_about_order => Some(Action::DestroyEvent(name)),
            _ => Some(Action::Unload(name)),
        }
    }

    /// Work in or beside a capture. Which kernel or copy it is makes no difference there, and a query counts as a sync.
    fn ordered(&self, process: &Process, work: Work, op: &Op) -> Option<Action> {
        let event = self.name_of(process, Role::Event, op.handle(Role::Event));
        let stream = op.handle(Role::Stream);
        let stream = if stream.is_null() { None } else { Some(self.name_of(process, Role::Stream, stream)?) };
        Some(match (work, event, stream) {
            (Work::Launch | Work::Copy, _, stream) => Action::Queue { module: ANY_KERNEL.into(), stream },
            (Work::Record, event, stream) => Action::Record { event: event?, stream },
            (Work::Wait, event, stream) => Action::Wait { event: event?, stream },
            (_, Some(event), _) => Action::SyncEvent(event),
            (_, None, Some(stream)) => Action::SyncStream(stream),
            (_, None, None) => Action::Sync,
        })
    }

    fn work(&self, process: &Process, args: &[(Role, Handle)], mark: &Mark) -> Action {
        let mut module = None;
        let mut stream = None;
        let mut dead_buffer = None;
        let mut buffer = None;
        for &(role, handle) in args {
            let Some(name) = self.name_of(process, role, handle) else { continue };
            let is_live = process.resources.find(role, handle).is_some_and(|resource| process.is_live(resource));
            let first = match role {
                Role::Function | Role::Event => &mut module,
                Role::Stream if is_live => &mut stream,
                Role::Memory if is_live => &mut buffer,
                Role::Memory => &mut dead_buffer,
                _ => continue,
            };
            first.get_or_insert(name);
        }
        let older = if mark.result.is_ok() { None } else { self.older.get(mark.owner()).cloned() };
        match (module, dead_buffer.or(buffer).or(older)) {
            (Some(module), _) => Action::Launch { module, stream },
            (None, Some(buffer)) => Action::Touch(buffer),
            (None, None) => Action::Sync,
        }
    }
}
