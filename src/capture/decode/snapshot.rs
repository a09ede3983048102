//! The events that repair the state after records were lost.

use super::origins::Resolved;
use super::process::{Decoder, thread_name};
use crate::blame::Blamer;
use crate::capture::reader::{Held, Snapshot, ThreadState};
use crate::event::calls::Class;
use crate::event::wire::{Site, Source};
use crate::event::{Handle, Origin, Seen, What};
use std::sync::Arc;

impl Decoder {
    pub(super) fn snapshot(&mut self, snapshot: &Snapshot, blamer: &mut Blamer) {
        self.tell(What::SnapshotBegan);
        self.devices();
        for held in &snapshot.contexts {
            let (origin, class) = self.source(held.source, blamer);
            if class != Some(Class::GreenCreate) {
                let seen = Seen::Context { device: Some(held.device), context: Handle(held.value) };
                self.emit(held.tid, origin, What::Seen(seen));
            }
        }
        for held in &snapshot.resets {
            self.held(held, Seen::Resets { device: held.device, count: held.value }, blamer);
        }
        // References are taken before they are given back.
        let mut references = snapshot.references.clone();
        references.sort_by_key(|held| (held.value as i64) < 0);
        for held in &references {
            self.held(held, Seen::References { device: held.device, count: held.value as i64 }, blamer);
        }
        for primary in &snapshot.primaries {
            self.primary(primary);
        }
        for thread in &snapshot.threads {
            self.thread(thread, blamer);
        }
        self.tell(What::SnapshotEnded);
        self.phase(snapshot.phase);
    }

    /// The call behind a table's entry, if it was seen.
    fn source(&mut self, source: Source, blamer: &mut Blamer) -> (Option<Arc<Origin>>, Option<Class>) {
        if source.site == Site::default() {
            return (None, None);
        }
        let Resolved { origin, row, .. } = self.origins.resolve(source, blamer);
        (Some(origin), Some(row.class))
    }

    fn held(&mut self, held: &Held, seen: Seen, blamer: &mut Blamer) {
        let (origin, _) = self.source(held.source, blamer);
        self.emit(held.tid, origin, What::Seen(seen));
    }

    fn thread(&mut self, thread: &ThreadState, blamer: &mut Blamer) {
        self.emit(thread.tid, None, thread_name(thread.name));
        let Some(stack) = &thread.stack else { return self.see(thread.tid, Seen::Unknown) };
        self.see(thread.tid, Seen::Stack(Vec::new()));
        for entry in stack {
            let (origin, class) = self.source(entry.source, blamer);
            let seen = Seen::Entry { context: Handle(entry.context), pushed: class == Some(Class::Push) };
            self.emit(thread.tid, origin, What::Seen(seen));
        }
    }
}
