//! What a finding depends on: the resources that its calls took, and their threads and contexts.

use crate::diagnose::Finding;
use crate::event::{Handle, Op, Ordinal, Pid, Role, Seen, Tid, What};
use crate::world::{ContextId, Entry, Mark, Past, Process};
use std::collections::{HashMap, HashSet};

/// Of many like contexts, threads or stack entries, this many are enough to show any fault.
const ENOUGH: usize = 8;

#[derive(Default)]
pub struct Dependencies {
    /// The events that made the handles with which the finding's calls were made.
    pub events: HashSet<u64>,
    pub contexts: HashSet<ContextId>,
    pub threads: HashSet<(Pid, Tid)>,
    /// Every primary's handle. The runtime makes one current before it retains it.
    pub primaries: HashMap<Handle, Ordinal>,
    /// The index of the earliest call among them.
    pub first: u64,
}

impl Dependencies {
    pub fn of(past: &Past, finding: &Finding, pid: Pid) -> Dependencies {
        let mut found = Dependencies { first: finding.until(), ..Dependencies::default() };
        found.contexts.extend(finding.contexts().iter().take(ENOUGH));
        let calls: HashMap<u64, &Mark> = finding.calls().map(|(_, mark)| (mark.index, mark)).collect();
        let last = finding.until();
        let mut world = past.start();
        for (index, event) in past.events() {
            if let What::Call { op: Op::Retain { device, context }, .. }
            | What::Seen(Seen::Primary { device, context, .. }) = event.what
                && event.pid == pid
                && !context.is_null()
            {
                found.primaries.insert(context, device);
            }
            if let What::Call { op, .. } = &event.what
                && let Some(mark) = calls.get(&index)
                && let Some(process) = world.process(event.pid)
            {
                found.add_call(process, op, mark);
            }
            if index < last {
                world.apply(&event);
            }
        }
        found
    }

    fn add_mark(&mut self, mark: &Mark) {
        self.threads.insert((mark.pid, mark.tid));
        self.first = self.first.min(mark.index);
    }

    fn add_call(&mut self, process: &Process, op: &Op, mark: &Mark) {
        self.add_mark(mark);
        for (role, handle) in op.handles() {
            let Some(resource) = process.resources.find(role, handle) else { continue };
            for needed in [Some(resource), process.resources.find(Role::Module, resource.within)].into_iter().flatten()
            {
                self.events.insert(needed.made.index);
                self.contexts.extend(needed.context);
                self.add_mark(&needed.made);
            }
        }
        for member in process.captures.open.iter().flat_map(|capture| &capture.members) {
            self.events.extend(process.resources.find(Role::Stream, member.stream).map(|stream| stream.made.index));
        }
        if let Some(thread) = process.threads.get(&mark.tid) {
            self.contexts.extend(thread.stack.iter().rev().take(ENOUGH).filter_map(|entry| entry.created));
        }
        for id in self.contexts.clone() {
            if let Some(context) = process.contexts.get(&id)
                && !context.is_primary()
            {
                for call in context.made.iter().chain(context.killer()) {
                    self.add_mark(call);
                }
            }
        }
        let is_needed = |entry: &Entry| entry.created.is_some_and(|id| self.contexts.contains(&id));
        for (tid, _) in process.threads.iter().filter(|(_, thread)| thread.entries().any(is_needed)).take(ENOUGH) {
            self.threads.insert((process.pid, *tid));
        }
    }

    /// Whether a stack entry or a handle means a primary, or one of the created contexts that matter.
    fn has_context(&self, created: Option<ContextId>) -> bool {
        created.is_none_or(|id| self.contexts.contains(&id))
    }

    /// Whether a call can have a bearing on the finding.
    pub fn include(&self, process: &Process, op: &Op, mark: &Mark) -> bool {
        let has_handle = |handle| match process.context_at(handle) {
            Some(context) => context.is_primary() || self.contexts.contains(&context.id),
            None => true,
        };
        match *op {
            Op::Init | Op::Fork { .. } | Op::Retain { .. } | Op::Release { .. } => true,
            Op::Reset { .. } | Op::Flags { .. } => mark.index > self.first,
            _ if !self.threads.contains(&(mark.pid, mark.tid)) => false,
            Op::Create { .. } => self.contexts.contains(&process.next_context()),
            Op::Push { context } | Op::Set { context } | Op::Destroy { context } | Op::Detach { context } => {
                has_handle(context)
            }
            // A set of a context that is left out has not added the level that is being popped.
            Op::Pop if process.top(mark.tid).is_some_and(|top| top.replaced) => true,
            _ => self.has_context(process.top(mark.tid).and_then(|top| top.created)),
        }
    }
}
