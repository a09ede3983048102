//! What making, freeing and using resources does to a process.

use super::{ContextId, ContextKind, Entry, Holdings, Mark, Process, Resource};
use crate::event::calls::Arg;
use crate::event::{Handle, Op, ResourceKind, Role, Tid, Work, calls};

/// The handle of this role among a call's.
fn handle_of(args: &[(Role, Handle)], wanted: Role) -> Option<Handle> {
    Some(args.iter().find(|(role, handle)| *role == wanted && !handle.is_null())?.1)
}

impl Process {
    /// The context that a new resource belongs to, and what it is made within.
    fn home_for(&self, kind: ResourceKind, within: Handle, tid: Tid) -> (Option<ContextId>, Handle) {
        if !kind.dies_with_context() || self.gaps.is_open() {
            return (None, within);
        }
        if kind.is_part()
            && let Some(module) = self.resources.find(Role::Module, within)
        {
            return (module.context, within);
        }
        let named = if within.is_null() { self.current(tid) } else { self.context_at(within) };
        if kind == ResourceKind::Stream
            && let Some(green) = named
            && green.kind == ContextKind::Green
        {
            return (green.device.and_then(|device| self.primaries.get(&device)?.context), green.handle);
        }
        match self.workplace(tid) {
            Some(context) if context.is_alive() && (kind != ResourceKind::Stream || within.is_null()) => {
                (Some(context.id), within)
            }
            _ => (None, within),
        }
    }

    pub(super) fn make(&mut self, op: &Op, mark: &Mark) {
        let &Op::Make { kind, handle, bytes, within, flags } = op else { return };
        self.note_use(mark, kind.is_device_memory());
        if self.resources.is_full() {
            self.bounds.insert(super::Bound::Resources);
            return;
        }
        if handle.is_null() {
            return;
        }
        let (context, within) = self.home_for(kind, within, mark.tid);
        let is_non_blocking = kind == ResourceKind::Stream && flags & calls::NON_BLOCKING != 0;
        let mut resource = Resource {
            kind,
            handle,
            bytes,
            context,
            within,
            is_non_blocking,
            label: None,
            made: mark.clone(),
            freed: None,
        };
        if kind.is_part()
            && let Some(module) = self.resources.find(Role::Module, within)
        {
            resource.label.clone_from(&module.label);
        }
        let placer = self.top(mark.tid).and_then(Entry::placer).cloned();
        if let Some(holdings) = self.live_holdings_of(&resource) {
            holdings.add(&resource, placer);
        }
        self.count_made(&resource);
        for replaced in self.resources.insert(resource) {
            self.disown(&replaced);
        }
    }

    pub(super) fn free(&mut self, role: Role, handle: Handle, mark: &Mark) {
        if let Some(resource) = self.resources.free(role, handle, mark) {
            self.exports.note_free(&resource, mark);
            self.disown(&resource);
        }
    }

    fn live_holdings_of(&mut self, resource: &Resource) -> Option<&mut Holdings> {
        let Some(id) = resource.context else { return Some(&mut self.unbound) };
        let context = self.contexts.get_mut(&id)?;
        context.is_alive().then_some(&mut context.holdings)
    }

    fn disown(&mut self, resource: &Resource) {
        self.count_freed(resource);
        let was_certain = !self.gaps.may_lie_in(resource.made.index..u64::MAX);
        if let Some(holdings) = self.live_holdings_of(resource) {
            holdings.remove(resource, was_certain);
        }
    }

    /// Returns the live context that the call works in.
    fn note_use(&mut self, mark: &Mark, real_work: bool) -> Option<ContextId> {
        let context = self.workplace_mut(mark.tid)?;
        if !context.is_alive() {
            return None;
        }
        context.last_used = mark.index;
        if context.made.is_none() && !context.old_users.contains_key(mark.owner()) {
            context.old_users.insert(mark.owner().clone(), mark.clone());
        }
        let (id, device) = (context.id, context.device);
        if real_work {
            self.worked_on.extend(device);
        }
        Some(id)
    }

    pub(super) fn work(&mut self, work: Work, args: &[(Role, Handle)], mark: &Mark) {
        let current = self.note_use(mark, matches!(work, Work::Launch | Work::Copy));
        let stream = handle_of(args, Role::Stream);
        match (work, stream) {
            (Work::Launch, _) if self.poisoned.is_none() => {
                let known = self.resources.find(Role::Stream, stream.unwrap_or(Handle::NULL));
                self.launches.add(mark, known.map_or(current, |stream| stream.context), stream);
            }
            (Work::Sync, Some(stream)) => self.launches.sync_stream(stream),
            (Work::Sync, None) if waits_for_context(mark) => {
                let named = self.context_at(handle_of(args, Role::Context).unwrap_or(Handle::NULL));
                self.launches.sync_context(named.map(|context| context.id).or(current));
            }
            _ => {}
        }
    }
}

/// Whether a sync waits for a whole context, rather than for an event or a default stream.
fn waits_for_context(sync: &Mark) -> bool {
    let Some(row) = calls::find(&sync.origin.call) else { return false };
    row.args.iter().all(|arg| *arg == Arg::Takes(Role::Context))
}
