//! One generation of a context, and what each owner has in it.

use super::{Mark, Resource};
use crate::event::{Handle, Name, Ordinal, ResourceKind};
use crate::text;
use std::collections::BTreeMap;

/// Unlike a handle, never reused within a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContextId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextKind {
    Primary {
        generation: u32,
    },
    Created,
    /// A share of the primary under a handle of its own.
    Green,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KilledBy {
    Reset,
    LastRelease,
    Destroy,
}

#[derive(Clone, Debug)]
pub struct Death {
    pub how: KilledBy,
    /// None if the context was found dead, with no call seen to kill it.
    pub by: Option<Mark>,
    /// The over-release that made this release the last one too early.
    pub over_release: Option<Mark>,
}

#[derive(Clone, Debug)]
pub struct Context {
    pub id: ContextId,
    pub handle: Handle,
    pub kind: ContextKind,
    pub device: Option<Ordinal>,
    pub label: Option<Name>,
    /// None if it is older than the watch.
    pub made: Option<Mark>,
    pub death: Option<Death>,
    /// It is destroyed, and a context created since may have been given its address.
    pub stale: bool,
    /// Frozen at death, so a dead context says what each owner lost.
    pub holdings: Holdings,
    /// For a context that is older than the watch: each owner's first use of it. Such an owner may
    /// have resources there that we never saw.
    pub old_users: BTreeMap<Name, Mark>,
    /// Uses taken with the legacy `cuCtxAttach`.
    pub attached: u32,
    /// The index of the latest event that used it or made it current.
    pub last_used: u64,
}

impl Context {
    pub fn is_alive(&self) -> bool {
        self.death.is_none()
    }

    pub fn is_primary(&self) -> bool {
        matches!(self.kind, ContextKind::Primary { .. })
    }

    pub fn killer(&self) -> Option<&Mark> {
        self.death.as_ref()?.by.as_ref()
    }

    pub fn maker(&self) -> Option<&Name> {
        self.made.as_ref().map(Mark::owner)
    }

    pub fn name(&self) -> String {
        match (self.kind, self.device, &self.label) {
            (ContextKind::Primary { generation }, Some(0) | None, _) => format!("primary#{generation}"),
            (ContextKind::Primary { generation }, Some(device), _) => format!("primary/{device}#{generation}"),
            (_, _, Some(label)) => label.to_string(),
            (ContextKind::Green, ..) => format!("green{}", self.id.0),
            (ContextKind::Created, ..) => format!("ctx{}", self.id.0),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Holding {
    /// Device memory only.
    pub bytes: u64,
    /// By `ResourceKind`.
    counts: [u32; ResourceKind::ALL.len()],
    /// The owner's first resource here.
    pub first: Mark,
    /// The call that had made the context current for that.
    pub placer: Option<Mark>,
    /// How many of them were made since events were last lost. The others may have been freed unseen.
    certain: u32,
}

impl Holding {
    /// "512 MiB, 2 streams".
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        if self.bytes > 0 {
            parts.push(text::bytes(self.bytes));
        }
        for &kind in ResourceKind::ALL {
            let count = self.counts[kind as usize];
            if count > 0 && !kind.is_device_memory() {
                parts.push(text::count(count.into(), kind.noun()));
            }
        }
        parts.join(", ")
    }

    /// Whether the owner is sure to have something here.
    pub fn is_certain(&self) -> bool {
        self.certain > 0
    }

    pub fn absorb(&mut self, other: &Holding) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        for (sum, count) in self.counts.iter_mut().zip(other.counts) {
            *sum = sum.saturating_add(count);
        }
    }
}

/// Live resources by owner. An owner with none has no entry.
#[derive(Clone, Debug, Default)]
pub struct Holdings {
    pub by_owner: BTreeMap<Name, Holding>,
    bytes: u64,
}

impl Holdings {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn add(&mut self, resource: &Resource, placer: Option<Mark>) {
        // A part is no thing of its own to lose.
        if resource.kind.is_part() {
            return;
        }
        let fresh =
            || Holding { bytes: 0, counts: Default::default(), first: resource.made.clone(), placer, certain: 0 };
        let holding = self.by_owner.entry(resource.made.owner().clone()).or_insert_with(fresh);
        holding.bytes = holding.bytes.saturating_add(resource.device_bytes());
        self.bytes = self.bytes.saturating_add(resource.device_bytes());
        holding.counts[resource.kind as usize] += 1;
        holding.certain += 1;
    }

    /// After lost events, any of the resources may have been freed.
    pub(super) fn mark_uncertain(&mut self) {
        for holding in self.by_owner.values_mut() {
            holding.certain = 0;
        }
    }

    pub(super) fn remove(&mut self, resource: &Resource, was_certain: bool) {
        let Some(holding) = self.by_owner.get_mut(resource.made.owner()) else { return };
        let Some(left) = holding.counts[resource.kind as usize].checked_sub(1) else { return };
        holding.bytes = holding.bytes.saturating_sub(resource.device_bytes());
        self.bytes = self.bytes.saturating_sub(resource.device_bytes());
        holding.counts[resource.kind as usize] = left;
        holding.certain = holding.certain.saturating_sub(was_certain.into());
        if holding.counts.iter().all(|count| *count == 0) {
            self.by_owner.remove(resource.made.owner());
        }
    }
}
