//! A real process's calls as script steps, leaving out what cannot matter to a finding.

use super::Draft;
use crate::diagnose::Finding;
use crate::event::{Code, Event, Handle, Name, Op, Ordinal, Pid, ResourceKind, Role, Seen, Tid, Watch, What, Work};
use crate::script::{Action, ContextName, MAIN_THREAD, Policy, Step};
use crate::world::{ContextId, ContextKind, History, Mark, Process};
use std::collections::{HashMap, HashSet};

/// Of like calls, by one owner on one thread in one context, only the first few are kept.
const ALIKE: u32 = 2;
const MOST_STEPS: usize = 20_000;
const LARGEST_BUFFER: u64 = 64 << 20;
/// The owner of what was there before an attach.
const EARLIER: &str = "earlier";

struct Scribe<'a> {
    finding: &'a Finding,
    pid: Pid,
    drafts: Vec<Draft>,
    /// Every primary's handle. The runtime makes one current before it retains it.
    primaries: HashMap<Handle, Ordinal>,
    acquired: HashSet<Ordinal>,
    deferred: Vec<(Ordinal, Draft)>,
    /// The script's name for what each event made.
    names: HashMap<u64, Name>,
    contexts: HashMap<ContextId, Name>,
    counters: HashMap<&'static str, u32>,
    threads: HashMap<(Pid, Tid), Name>,
    alike: HashMap<(Name, Tid, Option<ContextId>, u8), u32>,
    /// The events that made the handles with which the finding's calls were made.
    needed: HashSet<u64>,
    /// Stand-ins for what each owner had in a context before an attach.
    older: HashMap<Name, Name>,
}

fn word(name: &str) -> Name {
    let word: String =
        name.chars().take(40).map(|c| if c.is_alphanumeric() || "._-+".contains(c) { c } else { '_' }).collect();
    if word.is_empty() { "unnamed".into() } else { word.into() }
}

fn handles(op: &Op) -> Vec<(Role, Handle)> {
    match op {
        Op::Use { args, .. } => args.clone(),
        Op::Free { role, handle } => vec![(*role, *handle)],
        _ => Vec::new(),
    }
}

pub fn transcribe(history: &History, finding: &Finding) -> Option<Vec<Draft>> {
    let pid = finding.failed.as_ref().or(finding.lead())?.pid;
    let family: HashSet<Pid> = finding.calls().map(|(_, mark)| mark.pid).collect();
    let mut needed = HashSet::new();
    for (_, mark) in finding.calls() {
        let (world, event) = (history.world_after(mark.index), history.events_from(mark.index).next()?.1);
        if let (Some(process), What::Call { op, .. }) = (world.process(mark.pid), &event.what) {
            let resources = handles(op).into_iter().filter_map(|(role, handle)| process.resources.find(role, handle));
            needed.extend(
                resources
                    .flat_map(|resource| [Some(resource), process.resources.find(Role::Module, resource.within)])
                    .flatten()
                    .map(|resource| resource.made.index),
            );
        }
    }
    let primaries = history
        .now()
        .process(pid)
        .into_iter()
        .flat_map(|process| &process.primaries)
        .filter_map(|(device, primary)| Some((primary.handle?, *device)))
        .collect();
    let mut scribe = Scribe {
        finding,
        pid,
        drafts: Vec::new(),
        primaries,
        acquired: HashSet::new(),
        deferred: Vec::new(),
        names: HashMap::new(),
        contexts: HashMap::new(),
        counters: HashMap::new(),
        threads: HashMap::new(),
        alike: HashMap::new(),
        needed,
        older: HashMap::new(),
    };
    let end = if finding.failed.is_some() { finding.until() + 1 } else { u64::MAX };
    let mut world = history.world_after(history.start());
    for (_, event) in history.events_from(history.start()).take_while(|(index, _)| *index < end) {
        let before = world.process(event.pid).filter(|_| family.contains(&event.pid));
        if let Some(process) = before {
            scribe.event(process, &event, world.mark(&event));
        }
        world.apply(&event);
        if scribe.drafts.len() > MOST_STEPS {
            break;
        }
    }
    Some(scribe.drafts)
}

impl Scribe<'_> {
    fn fresh(&mut self, prefix: &'static str) -> Name {
        let count = self.counters.entry(prefix).or_default();
        *count += 1;
        format!("{prefix}{count}").into()
    }

    fn thread(&mut self, process: &Process, tid: Tid) -> Name {
        if process.forked.is_some() {
            return "child".into();
        }
        let number = self.threads.len() + 1;
        let named = || {
            if tid.0 == process.pid.0 || process.thread_name(tid) == MAIN_THREAD {
                MAIN_THREAD.into()
            } else {
                format!("{}-{number}", word(&process.thread_name(tid))).into()
            }
        };
        self.threads.entry((process.pid, tid)).or_insert_with(named).clone()
    }

    fn event(&mut self, process: &Process, event: &Event, mark: Option<Mark>) {
        if matches!(event.what, What::ThreadNamed(_)) {
            return;
        }
        let thread = self.thread(process, event.tid);
        let unseen = |owner: &str, action, comment: &str| Draft {
            step: Step { owner: word(owner), thread: thread.clone(), action, expected: None },
            comment: comment.to_owned(),
            role: None,
        };
        let is_late = self.finding.kind.errors.contains(&Code::DEINITIALIZED);
        match (&event.what, mark) {
            (What::Call { op, .. }, Some(mark)) => self.call(process, op, &mark, thread),
            (What::ExitBegan, _) if is_late && !process.started_cuda => {
                self.drafts.push(unseen(&process.name, Action::Exit, "exit begins"))
            }
            (What::DriverShutDown, _) if is_late => {
                self.drafts.push(unseen(&process.name, Action::Exit, "exit begins, and CUDA shuts down"))
            }
            (&What::Seen(Seen::Primary { device, active: true, .. }), _) if self.acquired.insert(device) => {
                self.drafts.push(unseen(EARLIER, Action::Acquire { device }, "before the attach"));
            }
            // A script's threads never end, so what a thread took with it is popped instead.
            (What::ThreadEnded, _) => {
                let left = process.threads.get(&event.tid).into_iter().flat_map(|thread| thread.stack.iter().rev());
                let unpushed = left.take_while(|entry| entry.pushed_by().is_none()).filter_map(|entry| entry.placer());
                self.drafts.extend(unpushed.map(|by| unseen(by.owner(), Action::Pop, "the thread ends")));
            }
            (What::Seen(Seen::Stack(handles)), _)
                if process.threads.get(&event.tid).is_none_or(|thread| thread.partial) =>
            {
                let known: Vec<_> = handles.iter().filter_map(|handle| self.context(process, *handle)).collect();
                self.drafts.extend(
                    known.into_iter().map(|context| unseen(EARLIER, Action::Push(context), "before the attach")),
                );
            }
            _ => {}
        }
    }

    fn context(&self, process: &Process, handle: Handle) -> Option<ContextName> {
        match process.context_at(handle) {
            _ if handle.is_null() => Some(ContextName::None),
            Some(context) if context.kind == ContextKind::Created => {
                self.contexts.get(&context.id).cloned().map(ContextName::Created)
            }
            Some(context) => context.device.map(ContextName::Primary),
            None => self.primaries.get(&handle).map(|device| ContextName::Primary(*device)),
        }
    }

    fn call(&mut self, process: &Process, op: &Op, mark: &Mark, thread: Name) {
        let roles = self.finding.calls().filter(|(_, call)| call.index == mark.index).map(|(role, _)| role);
        let role = roles.min_by_key(|role| *role != "cause");
        // In a script an owner's references are all alike, so one that robs its own runtime needs two names.
        let robbed = mark.origin.caller.is_runtime()
            && matches!(op, Op::Retain { .. } | Op::Release { .. })
            && self.finding.cause.as_ref().is_some_and(|cause| {
                cause.owner() == mark.owner()
                    && !cause.origin.caller.is_runtime()
                    && cause.origin.call.contains("Release")
            });
        let owner = if robbed { "runtime".into() } else { word(mark.owner()) };
        let draft = |action| {
            let comment = format!("{} at {}", mark.origin.call, mark.origin.trail());
            Draft { step: Step { owner: owner.clone(), thread: thread.clone(), action, expected: None }, comment, role }
        };
        // A victim of what came after an attach may have made all that it lost before it.
        let in_older = process.workplace(mark.tid).is_some_and(|context| context.made.is_none()) && op.is_work();
        let device = self.finding.device.unwrap_or(0);
        if (in_older || role == Some("failed") && process.watch == Watch::Attached)
            && !self.older.contains_key(mark.owner())
        {
            let name = self.fresh("old");
            self.older.insert(mark.owner().clone(), name.clone());
            let prelude = [
                Action::Acquire { device },
                Action::Push(ContextName::Primary(device)),
                Action::Alloc { name, bytes: 1 << 20 },
                Action::Pop,
            ];
            let prelude = prelude.map(|action| Draft {
                comment: "stands for what it had before the attach".to_owned(),
                role: None,
                ..draft(action)
            });
            self.drafts.splice(..0, prelude);
        }
        if let &Op::Release { device, .. } = op
            && process.primaries.get(&device).is_some_and(|primary| primary.unclaimed() > 0)
        {
            self.drafts.insert(
                0,
                Draft { comment: "before the attach".to_owned(), role: None, ..draft(Action::Acquire { device }) },
            );
        }
        let matters = role.is_some() || self.needed.contains(&mark.index);
        let action = self
            .action(process, op, mark, matters)
            .or_else(|| matters.then_some(Action::Sync).filter(|_| !mark.result.is_ok()));
        let Some(action) = action.filter(|_| mark.result.is_ok() || matters) else { return };
        if mark.result.is_sticky() {
            return self.drafts.push(draft(Action::Sync));
        }
        match action {
            Action::Set(ContextName::Primary(device)) | Action::Push(ContextName::Primary(device))
                if !self.acquired.contains(&device) =>
            {
                self.deferred.push((device, draft(action)))
            }
            Action::Acquire { device } => {
                self.acquired.insert(device);
                self.drafts.push(draft(action));
                self.drafts
                    .extend(self.deferred.extract_if(.., |(waiting, _)| *waiting == device).map(|(_, draft)| draft));
            }
            action => self.add(draft(action)),
        }
    }

    /// A push that is popped at once, and a set that is replaced at once, leave no trace.
    fn add(&mut self, draft: Draft) {
        let last = self
            .drafts
            .iter()
            .rposition(|earlier| earlier.step.thread == draft.step.thread)
            .filter(|at| self.drafts[*at].role.is_none() && draft.role.is_none());
        match (last.map(|at| &self.drafts[at].step.action), &draft.step.action) {
            (Some(Action::Push(_)), Action::Pop) => drop(last.map(|at| self.drafts.remove(at))),
            (Some(Action::Set(old)), Action::Set(new)) if *old != ContextName::None && *new != ContextName::None => {
                last.map(|at| self.drafts.remove(at));
                self.drafts.push(draft);
            }
            _ => self.drafts.push(draft),
        }
    }

    fn is_among_first(&mut self, process: &Process, mark: &Mark, class: u8) -> bool {
        let key = (mark.owner().clone(), mark.tid, process.workplace(mark.tid).map(|context| context.id), class);
        let count = self.alike.entry(key).or_default();
        *count = count.saturating_add(1);
        *count <= ALIKE
    }

    fn name_of(&self, process: &Process, role: Role, handle: Handle) -> Option<Name> {
        let resource = process.resources.find(role, handle)?;
        let module = process.resources.find(Role::Module, resource.within);
        self.names.get(&module.unwrap_or(resource).made.index).cloned()
    }

    fn action(&mut self, process: &Process, op: &Op, mark: &Mark, matters: bool) -> Option<Action> {
        Some(match *op {
            // After shutdown, what a call was given makes no difference.
            Op::Free { .. } | Op::Use { .. } if mark.result == Code::DEINITIALIZED => Action::Sync,
            Op::Init => Action::Init,
            Op::Fork { child } if child == self.pid => Action::Fork("child".into()),
            Op::Retain { device, .. } | Op::GreenCreate { device, .. } => Action::Acquire { device },
            Op::Release { device, legacy } => Action::Release { device, legacy },
            Op::GreenDestroy { green } => Action::Release { device: process.context_at(green)?.device?, legacy: false },
            Op::Reset { device, legacy } => Action::Reset { device, legacy },
            Op::Flags { device, flags } => Action::Flags {
                device: process.flags_target(mark.tid, device)?,
                policy: Policy::ALL.into_iter().find(|policy| *policy as u32 == flags & 7)?,
            },
            Op::Create { device, .. } => {
                let name = self.fresh("ctx");
                self.contexts.insert(process.next_context(), name.clone());
                Action::Create { name, device }
            }
            Op::Destroy { context } => Action::Destroy(self.context(process, context)?),
            Op::Detach { context } if process.context_at(context)?.attached == 0 => {
                Action::Destroy(self.context(process, context).filter(|name| matches!(name, ContextName::Created(_)))?)
            }
            Op::Push { context } => Action::Push(self.context(process, context)?),
            Op::Set { context } => Action::Set(self.context(process, context)?),
            Op::Pop => Action::Pop,
            Op::Make { kind, bytes, within, .. }
                if kind.dies_with_context()
                    && within.is_null()
                    && (self.is_among_first(process, mark, kind as u8) || matters) =>
            {
                // An event, like a kernel, works only in its own context, so a module stands for it.
                let name = self.fresh(if kind.role() == Role::Memory {
                    "buffer"
                } else if kind == ResourceKind::Stream {
                    "stream"
                } else {
                    "module"
                });
                self.names.insert(mark.index, name.clone());
                match kind.role() {
                    Role::Memory => Action::Alloc { name, bytes: bytes.clamp(1, LARGEST_BUFFER) },
                    Role::Stream => Action::Stream(name),
                    _ => Action::Load(name),
                }
            }
            Op::Free { role, handle } => match (role, self.name_of(process, role, handle)?) {
                (Role::Memory, name) => Action::Free(name),
                (Role::Stream, name) => Some(Action::DestroyStream(name))
                    .filter(|_| process.resources.find(role, handle).is_some_and(|stream| process.is_live(stream)))?,
                (_, name) => Action::Unload(name),
            },
            Op::Use { work: Work::Launch, .. }
                if self.finding.failed.as_ref().is_some_and(|failed| failed.result.is_sticky()) && matters =>
            {
                Action::Fault
            }
            Op::Use { work, ref args }
                if matters || work != Work::Ask && self.is_among_first(process, mark, 100 + work as u8) =>
            {
                let named = |roles: &[Role], dead_first: bool| {
                    let mut found: Vec<_> = args.iter().filter(|(role, _)| roles.contains(role)).collect();
                    found.sort_by_key(|(role, handle)| {
                        dead_first
                            && process.resources.find(*role, *handle).is_none_or(|resource| process.is_live(resource))
                    });
                    found.into_iter().find_map(|(role, handle)| self.name_of(process, *role, *handle))
                };
                let live_stream = args.iter().any(|(role, handle)| {
                    *role == Role::Stream
                        && process.resources.find(*role, *handle).is_some_and(|stream| process.is_live(stream))
                });
                let older = || self.older.get(mark.owner()).filter(|_| !mark.result.is_ok()).cloned();
                match (named(&[Role::Function, Role::Event], false), named(&[Role::Memory], true).or_else(older)) {
                    (Some(module), _) => {
                        Action::Launch { module, stream: named(&[Role::Stream], false).filter(|_| live_stream) }
                    }
                    (None, Some(buffer)) => Action::Touch(buffer),
                    (None, None) => Action::Sync,
                }
            }
            _ => return None,
        })
    }
}
