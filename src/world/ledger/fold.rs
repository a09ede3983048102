//! What resources, contexts and the agent's totals do to the ledger.

use super::{Amount, CONTEXT_BYTES, Key};
use crate::event::{Ordinal, Purpose, Total, Watch};
use crate::world::{Context, ContextId, ContextKind, Mark, Process, Resource};
use std::hash::BuildHasher;
use std::sync::Arc;

/// A script has no loops, so there the same step, typed again, stands for the same site.
pub(super) fn site_key(call: &Mark, purpose: Purpose, context: Option<ContextId>) -> Key {
    let site = match call.origin.frames.first() {
        Some(step) if call.is_scripted() => rustc_hash::FxBuildHasher.hash_one(&step.source),
        // The account holds on to the origin, so its address is not reused.
        _ => Arc::as_ptr(&call.origin) as u64,
    };
    Key::Site(site, purpose, context)
}

pub(super) fn signed(bytes: u64) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}

impl Process {
    /// What a resource is counted for here, and not by the agent.
    fn purpose_of(&self, resource: &Resource) -> Option<Purpose> {
        let purpose = Purpose::of(resource.kind)?;
        (!resource.kind.is_part() && (purpose.is_inferred() || !self.ledger.is_counted)).then_some(purpose)
    }

    pub(in crate::world) fn count_made(&mut self, resource: &Resource) {
        let Some(purpose) = self.purpose_of(resource) else { return };
        let device = self.home_of(resource).or(self.workplace(resource.made.tid)).and_then(|context| context.device);
        let at = self.ledger.open(site_key(&resource.made, purpose, resource.context), &resource.made, purpose, device);
        self.ledger.accounts[at].context = resource.context;
        self.ledger.change(at, signed(resource.bytes), 1, self.time, Some(&resource.made));
    }

    pub(in crate::world) fn count_freed(&mut self, resource: &Resource) {
        if let Some(purpose) = self.purpose_of(resource)
            && let Some(at) = self.ledger.accounts.get_index_of(&site_key(&resource.made, purpose, resource.context))
        {
            self.ledger.change(at, -signed(resource.bytes), -1, self.time, None);
        }
    }

    pub(in crate::world) fn count_context(&mut self, id: ContextId) {
        let Some(Context { made: Some(made), device: Some(device), kind, .. }) = self.contexts.get(&id) else { return };
        if self.watch != Watch::Modelled {
            return self.ledger.devices.entry(Some(*device)).or_default().footprint.add_context(id);
        }
        if *kind != ContextKind::Green {
            let at =
                self.ledger.open(site_key(made, Purpose::Contexts, Some(id)), made, Purpose::Contexts, Some(*device));
            self.ledger.accounts[at].context = Some(id);
            self.ledger.change(at, signed(CONTEXT_BYTES), 1, self.time, Some(made));
        }
    }

    pub(in crate::world) fn count_death(&mut self, id: ContextId, device: Option<Ordinal>) {
        self.ledger.empty(self.time, |_, account| account.context == Some(id));
        if let Some(device) = device
            && !self.live_contexts().any(|context| context.device == Some(device))
        {
            self.ledger.empty(self.time, |_, account| account.device == Some(device) && account.purpose.is_inferred());
            self.ledger.devices.entry(Some(device)).or_default().footprint = Default::default();
        }
    }

    pub(in crate::world) fn take_total(&mut self, total: &Total, mark: Mark) {
        // The total follows its call at once, and people know the call.
        let last = self.threads.get(&mark.tid).and_then(|thread| thread.last_call.as_ref());
        let call = match last {
            Some(last) if last.result.is_ok() && Arc::ptr_eq(&last.origin, &mark.origin) => last.clone(),
            _ => mark,
        };
        let context = match total.context {
            Some(handle) if handle.is_null() => self.primary_context(total.device),
            Some(handle) => self.context_at(handle),
            None => None,
        };
        let is_dead = context.is_some_and(|context| !context.is_alive()) && !self.gaps.is_open();
        let context = context.map(|context| context.id);
        let at = self.ledger.open(Key::Agents(total.id), &call, total.purpose, Some(total.device));
        self.ledger.accounts[at].context = context;
        let amount = if is_dead {
            Amount::default()
        } else {
            Amount { bytes: total.bytes, held: total.held, count: total.count }
        };
        self.ledger.set(at, amount, self.time, Some(&call));
    }

    pub(in crate::world) fn keep_totals(&mut self, ids: &[u64]) {
        let ids: rustc_hash::FxHashSet<u64> = ids.iter().copied().collect();
        self.ledger.is_counted = true;
        self.ledger.empty(self.time, |key, _| matches!(key, Key::Agents(id) if !ids.contains(id)));
    }
}
