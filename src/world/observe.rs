//! State that is read from the driver or from a snapshot, and so overrides what the calls implied.

use super::{ContextId, ContextKind, Death, Demise, Holdings, Mark, Move, Process};
use crate::event::{Handle, Ordinal, Seen, Tid, Watch};

impl Process {
    pub(super) fn observe(&mut self, tid: Tid, seen: &Seen, mark: Option<Mark>) {
        match *seen {
            Seen::Unknown => self.thread(tid).partial = true,
            Seen::Synced => self.launches.clear(),
            Seen::Top(handle) => self.observe_top(tid, handle),
            Seen::Stack(ref handles) => self.observe_stack(tid, handles),
            Seen::Primary { device, context, active } => self.observe_primary(device, context, active, mark),
            Seen::Flags { device, flags } => self.primary(device).flags = Some(flags),
            Seen::Refcount { device, count } => {
                let primary = self.primary(device);
                (primary.refcount, primary.measured) = (Some(count), true);
                primary.settle();
            }
            Seen::Context { device, context } => {
                let known = self.context_at(context).filter(|known| known.is_alive()).map(|known| known.id);
                let id =
                    known.unwrap_or_else(|| self.add_context(context, ContextKind::Created, device, mark.as_ref()));
                self.unconfirmed.retain(|other| *other != id);
            }
            Seen::Entry { context, pushed } => {
                let how = if pushed { Move::Push } else { Move::Set };
                let entry = self.entry(context, mark.map(|mark| (how, mark)));
                self.thread(tid).stack.push(entry);
            }
            Seen::References { device, count } => {
                let (Some(mark), primary) = (mark, self.primary(device)) else { return };
                let size = u32::try_from(count.unsigned_abs()).unwrap_or(u32::MAX);
                if count > 0 {
                    primary.take(&mark, size);
                } else {
                    primary.drop_claim(&mark, size);
                    primary.refcount = primary.refcount.map(|count| count.saturating_sub(size));
                }
            }
        }
    }

    fn observe_top(&mut self, tid: Tid, handle: Handle) {
        if self.top(tid).map_or(Handle::NULL, |top| top.handle) == handle {
            return;
        }
        self.corrections += 1;
        let entry = self.entry(handle, None);
        let thread = self.thread(tid);
        thread.departures.clear();
        thread.measured = false;
        if handle.is_null() {
            thread.stack.clear();
            thread.partial = false;
        } else {
            thread.set(entry);
        }
    }

    fn observe_stack(&mut self, tid: Tid, handles: &[Handle]) {
        let entries: Vec<_> = handles.iter().map(|handle| self.entry(*handle, None)).collect();
        let thread = self.thread(tid);
        let agreed = thread.stack.iter().zip(handles).take_while(|(entry, handle)| entry.handle == **handle).count();
        let differs = !thread.partial && (agreed < handles.len() || agreed < thread.stack.len());
        thread.stack.truncate(agreed);
        thread.stack.extend(entries.into_iter().skip(agreed));
        (thread.partial, thread.measured) = (false, true);
        self.corrections += u64::from(differs);
    }

    fn observe_primary(&mut self, device: Ordinal, handle: Handle, active: bool, mark: Option<Mark>) {
        if active {
            self.activate(device, Some(handle), mark.as_ref());
        } else {
            self.kill_primary(device, Demise::Reset, None);
        }
    }

    /// With events missing, a resource that looks live may be freed, and a tombstone may be reused.
    /// Forgetting them all costs detail, but cannot cause a false finding.
    pub(super) fn lose(&mut self, lifecycle: u64, other: u64) {
        self.lost_lifecycle = self.lost_lifecycle.saturating_add(lifecycle);
        self.lost_other = self.lost_other.saturating_add(other);
        self.in_gap |= lifecycle > 0;
        self.started_cuda = true;
        self.resources = Default::default();
        self.unbound = Holdings::default();
        for context in self.contexts.values_mut() {
            context.holdings = Holdings::default();
        }
    }

    pub(super) fn begin_snapshot(&mut self) {
        self.threads.clear();
        let zero = (self.watch != Watch::Attached).then_some(0);
        for primary in self.primaries.values_mut() {
            primary.claims.clear();
            (primary.refcount, primary.measured, primary.theft, primary.flags) = (zero, false, None, None);
        }
        let created = self.contexts.values().filter(|c| c.is_alive() && c.kind == ContextKind::Created);
        self.unconfirmed = created.map(|context| context.id).collect::<Vec<ContextId>>();
    }

    pub(super) fn end_snapshot(&mut self) {
        for id in std::mem::take(&mut self.unconfirmed) {
            self.kill(id, Death { how: Demise::Destroy, by: None, theft: None });
        }
        self.in_gap = false;
    }
}
