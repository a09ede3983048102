//! A real process's calls as script steps.

use super::Draft;
use super::actions::{ANY_KERNEL, Actions};
use super::dependencies::Dependencies;
use crate::diagnose::{CallRole, Finding};
use crate::event::calls::Class;
use crate::event::{Code, Event, Name, Op, Ordinal, Pid, Seen, Tid, Watch, What};
use crate::script::{Action, ContextName, MAIN_THREAD, Step};
use crate::world::{Mark, Past, Process};
use std::collections::{HashMap, HashSet};

/// A run that gives no more steps than this is taken whole, since any of them may turn out to matter.
const SHORT_RUN: usize = 600;
const MOST_STEPS: usize = 2000;
/// More references than this, held by one owner, show nothing new.
const MOST_REFERENCES: u32 = 20;
/// The owner of what was there before an attach.
const EARLIER: &str = "earlier";

/// Which of the program's calls become steps.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Everything,
    /// Calls that the finding does not depend on are left out.
    Dependencies,
}

struct Transcriber<'a> {
    finding: &'a Finding,
    needed: &'a Dependencies,
    scope: Scope,
    actions: Actions,
    drafts: Vec<Draft>,
    acquired: HashSet<Ordinal>,
    /// Steps that name a primary which nothing has acquired yet.
    deferred: Vec<(Ordinal, Draft)>,
    threads: HashMap<(Pid, Tid), Name>,
    references: HashMap<(Name, Ordinal), u32>,
}

fn word(name: &str) -> Name {
    let mut word = String::new();
    for c in name.chars().take(40) {
        word.push(if c.is_alphanumeric() || "._-+".contains(c) { c } else { '_' });
    }
    if word.is_empty() { "unnamed".into() } else { word.into() }
}

pub fn draft(owner: &str, thread: &Name, action: Action, comment: &str) -> Draft {
    let step = Step { owner: word(owner), thread: thread.clone(), action, expected: None, is_locked: false };
    Draft { step, comment: comment.to_owned(), role: None }
}

pub fn transcribe(past: &Past, finding: &Finding) -> Option<Vec<Draft>> {
    let pid = finding.failed.as_ref().or(finding.lead())?.pid;
    let needed = Dependencies::of(past, finding, pid);
    let whole = Transcriber::new(finding, &needed, pid, Scope::Everything).run(past, SHORT_RUN);
    if whole.len() <= SHORT_RUN {
        return Some(whole);
    }
    Some(Transcriber::new(finding, &needed, pid, Scope::Dependencies).run(past, MOST_STEPS))
}

impl<'a> Transcriber<'a> {
    fn new(finding: &'a Finding, needed: &'a Dependencies, pid: Pid, scope: Scope) -> Transcriber<'a> {
        Transcriber {
            finding,
            needed,
            scope,
            actions: Actions::new(pid, finding, needed.primaries.clone()),
            drafts: Vec::new(),
            acquired: HashSet::new(),
            deferred: Vec::new(),
            threads: HashMap::new(),
            references: HashMap::new(),
        }
    }

    /// It stops once it has more than `most` steps.
    fn run(mut self, past: &Past, most: usize) -> Vec<Draft> {
        let family: HashSet<Pid> = self.finding.calls().map(|(_, mark)| mark.pid).collect();
        // A push is one fault if it is popped later, and another if it is not.
        let is_push = self.finding.cause.as_ref().is_some_and(|cause| cause.origin.class() == Some(Class::Push));
        let last = if self.finding.failed.is_some() && !is_push { self.finding.until() } else { u64::MAX };
        let mut world = past.start();
        for (index, event) in past.events() {
            if index > last || self.drafts.len() > most {
                break;
            }
            if family.contains(&event.pid)
                && let Some(process) = world.process(event.pid)
            {
                match (&event.what, world.mark(&event)) {
                    (What::Call { op, .. }, Some(mark)) => self.call(process, op, &mark),
                    (What::ThreadNamed(_), _) => {}
                    _ => self.other_event(process, &event),
                }
            }
            world.apply(&event);
        }
        self.drafts
    }

    fn shows_thread(&self, process: &Process, tid: Tid) -> bool {
        self.scope == Scope::Everything || self.needed.threads.contains(&(process.pid, tid))
    }

    fn thread(&mut self, process: &Process, tid: Tid) -> Name {
        if process.start.forked.is_some() {
            return "child".into();
        }
        if !self.shows_thread(process, tid) {
            return MAIN_THREAD.into();
        }
        if let Some(name) = self.threads.get(&(process.pid, tid)) {
            return name.clone();
        }
        let real_name = process.thread_name(tid);
        let name: Name = if tid.0 == process.pid.0 || real_name == MAIN_THREAD {
            MAIN_THREAD.into()
        } else {
            format!("{}-{}", word(&real_name), self.threads.len() + 1).into()
        };
        self.threads.insert((process.pid, tid), name.clone());
        name
    }

    fn other_event(&mut self, process: &Process, event: &Event) {
        let thread = &self.thread(process, event.tid);
        let state = process.threads.get(&event.tid);
        let is_late = self.finding.kind.errors.contains(&Code::DEINITIALIZED);
        match &event.what {
            What::ExitBegan if is_late && !process.start.uses_cuda => {
                self.drafts.push(draft(&process.name, thread, Action::Exit, "exit begins"));
            }
            What::DriverShutDown if is_late => {
                self.drafts.push(draft(&process.name, thread, Action::Exit, "exit begins, and CUDA shuts down"));
            }
            &What::Seen(Seen::Primary { device, active: true, .. }) if self.acquired.insert(device) => {
                self.drafts.push(draft(EARLIER, thread, Action::Acquire { device }, "before the attach"));
            }
            _ if !self.shows_thread(process, event.tid) => {}
            // A script's threads never end, so what a thread took with it is popped instead.
            What::ThreadEnded => {
                let Some(state) = state else { return };
                for entry in state.stack.iter().rev().take_while(|entry| entry.pushed_by().is_none()) {
                    if let Some(by) = entry.placer() {
                        self.drafts.push(draft(by.owner(), thread, Action::Pop, "the thread ends"));
                    }
                }
            }
            What::Seen(Seen::Stack(handles)) if state.is_none_or(|state| state.partial) => {
                for handle in handles {
                    if let Some(context) = self.actions.context(process, *handle) {
                        self.drafts.push(draft(EARLIER, thread, Action::Push(context), "before the attach"));
                    }
                }
            }
            _ => {}
        }
    }

    fn role_of(&self, mark: &Mark) -> Option<CallRole> {
        let roles = self.finding.calls().filter(|(_, call)| call.index == mark.index);
        Some(roles.min_by_key(|(role, _)| *role != CallRole::Cause)?.0)
    }

    /// In a script an owner's references are all alike, so one that releases its own runtime's needs two names.
    fn owner_of<'m>(&self, op: &Op, mark: &'m Mark) -> &'m str {
        if mark.origin.caller.is_runtime()
            && matches!(op, Op::Retain { .. } | Op::Release { .. })
            && let Some(cause) = &self.finding.cause
            && cause.owner() == mark.owner()
            && !cause.origin.caller.is_runtime()
            && matches!(cause.origin.class(), Some(Class::Release { .. }))
        {
            return "runtime";
        }
        mark.owner()
    }

    /// Puts steps in front for what the call's owner may have had before an attach.
    fn add_older(&mut self, process: &Process, op: &Op, mark: &Mark, owner: &str, thread: &Name) {
        let in_older = op.is_work() && process.workplace(mark.tid).is_some_and(|context| context.made.is_none());
        let is_victim = process.watch == Watch::Attached && self.role_of(mark) == Some(CallRole::Failed);
        if (in_older || is_victim) && !self.actions.older.contains_key(mark.owner()) {
            let name = self.actions.fresh_name("old");
            self.actions.older.insert(mark.owner().clone(), name.clone());
            let device = self.finding.device.unwrap_or(0);
            let push = Action::Push(ContextName::Primary(device));
            let alloc = Action::Alloc { name, bytes: 1 << 20 };
            for (at, action) in [Action::Acquire { device }, push, alloc, Action::Pop].into_iter().enumerate() {
                self.drafts.insert(at, draft(owner, thread, action, "stands for what it had before the attach"));
            }
        }
        if let &Op::Release { device, .. } = op
            && process.primaries.get(&device).is_some_and(|primary| primary.unclaimed() > 0)
        {
            self.drafts.insert(0, draft(owner, thread, Action::Acquire { device }, "before the attach"));
        }
    }

    fn call(&mut self, process: &Process, op: &Op, mark: &Mark) {
        let role = self.role_of(mark);
        let matters = role.is_some() || self.needed.events.contains(&mark.index);
        if self.scope == Scope::Dependencies && !matters && !self.needed.include(process, op, mark) {
            return;
        }
        let owner = self.owner_of(op, mark);
        let thread = self.thread(process, mark.tid);
        self.add_older(process, op, mark, owner, &thread);
        let action = match self.actions.action(process, op, mark, matters) {
            _ if !mark.result.is_ok() && !matters => return,
            Some(action) if !mark.result.is_sticky() => action,
            None if mark.result.is_ok() => return,
            _ => Action::Sync,
        };
        if matches!(action, Action::Capture { .. }) {
            self.add(draft(owner, &thread, Action::Load(ANY_KERNEL.into()), "stands for every kernel"));
        }
        let comment = format!("{} at {}", mark.origin.call, mark.origin.trail());
        self.add(Draft { role, ..draft(owner, &thread, action, &comment) });
    }

    fn add(&mut self, draft: Draft) {
        match draft.step.action {
            Action::Set(ContextName::Primary(device)) | Action::Push(ContextName::Primary(device))
                if !self.acquired.contains(&device) =>
            {
                self.deferred.push((device, draft));
            }
            Action::Acquire { .. } | Action::Release { .. }
                if self.scope == Scope::Dependencies && self.is_idle_reference(&draft) => {}
            Action::Acquire { device } => {
                self.acquired.insert(device);
                self.drafts.push(draft);
                for (_, waiting) in self.deferred.extract_if(.., |(waits_for, _)| *waits_for == device) {
                    self.drafts.push(waiting);
                }
            }
            _ => self.add_or_cancel(draft),
        }
    }

    /// Counts an acquire or a release, and says whether it can be left out. A release that follows its
    /// acquire at once takes that with it.
    fn is_idle_reference(&mut self, draft: &Draft) -> bool {
        let (Action::Acquire { device } | Action::Release { device, .. }) = draft.step.action else { return false };
        let held = self.references.entry((draft.step.owner.clone(), device)).or_default();
        if matches!(draft.step.action, Action::Acquire { .. }) {
            *held += 1;
            return draft.role.is_none() && *held > MOST_REFERENCES;
        }
        let is_surplus = *held > MOST_REFERENCES;
        *held = held.saturating_sub(1);
        draft.role.is_none() && (is_surplus || self.cancel_last_acquire(&draft.step.owner, device))
    }

    /// Removes the last step if it is this owner's acquire, and says whether it did.
    fn cancel_last_acquire(&mut self, owner: &Name, device: Ordinal) -> bool {
        let Some((last, earlier)) = self.drafts.split_last() else { return false };
        let acquire = Action::Acquire { device };
        if last.step.action != acquire || last.step.owner != *owner || last.role.is_some() {
            return false;
        }
        // The first acquire stays, since a script must acquire a primary before it names it.
        if !earlier.iter().any(|draft| draft.step.action == acquire) {
            return false;
        }
        self.drafts.pop();
        true
    }

    /// A push that is popped at once, and a set that is replaced at once, leave no trace.
    fn add_or_cancel(&mut self, draft: Draft) {
        if let Some(last) = self.drafts.iter().rposition(|earlier| earlier.step.thread == draft.step.thread)
            && self.drafts[last].role.is_none()
            && draft.role.is_none()
        {
            match (&self.drafts[last].step.action, &draft.step.action) {
                (Action::Push(_), Action::Pop) => {
                    self.drafts.remove(last);
                    return;
                }
                (Action::Set(old), Action::Set(new)) if *old != ContextName::None && *new != ContextName::None => {
                    self.drafts.remove(last);
                }
                _ => {}
            }
        }
        self.drafts.push(draft);
    }
}
