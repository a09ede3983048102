//! What the driver takes for itself, which no call states.
//!
//! NVML's figure for the process is read after each call that may move it. What the figure has gained beyond what
//! owners asked for goes to the contexts that were made since the last reading, or else to the slowest such call.
//! With neither, it stays in the remainder.

use super::fold::{signed, site_key};
use crate::event::{Op, Ordinal, Purpose, Reading, Role, Watch, Work};
use crate::world::{ContextId, ContextKind, Mark, Process};

/// Past this many between two readings, a new context is not charged.
const MOST_NEW_CONTEXTS: usize = 1024;

#[derive(Clone, Debug)]
struct Suspect {
    call: Mark,
    context: Option<ContextId>,
    /// In microseconds.
    took: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// NVML's latest figure.
    pub reading: Option<Reading<u64>>,
    /// What no account had of that.
    pub remainder: u64,
    new_contexts: Vec<ContextId>,
    slowest: Option<Suspect>,
}

impl Footprint {
    pub(super) fn add_context(&mut self, id: ContextId) {
        if self.new_contexts.len() < MOST_NEW_CONTEXTS {
            self.new_contexts.push(id);
        }
    }
}

fn purpose_of(call: &Mark) -> Option<Purpose> {
    call.origin.row()?.costs()
}

impl Process {
    /// Notes a successful call that may have moved NVML's figure.
    pub(in crate::world) fn note_possible_cost(&mut self, op: &Op, call: &Mark, took: u64) {
        let may_cost = match *op {
            Op::Make { kind, .. } => Purpose::of(kind).is_some_and(Purpose::is_inferred),
            Op::Free { role, .. } => matches!(role, Role::Stream | Role::Module | Role::Library),
            Op::Use { work: Work::Other, .. } => purpose_of(call).is_some(),
            Op::Use { work, .. } => work == Work::Launch,
            _ => false,
        };
        if !may_cost || self.watch == Watch::Modelled {
            return;
        }
        let Some(context) = self.workplace(call.tid) else { return };
        let id = context.id;
        let device = context.device;
        let slowest = &mut self.ledger.devices.entry(device).or_default().footprint.slowest;
        if slowest.as_ref().is_none_or(|slowest| took > slowest.took) {
            *slowest = Some(Suspect { call: call.clone(), context: Some(id), took });
        }
    }

    /// After a gap, the call that moved the figure may be among the lost.
    pub(in crate::world) fn forget_suspects(&mut self) {
        for sums in self.ledger.devices.values_mut() {
            sums.footprint.slowest = None;
        }
    }

    pub(in crate::world) fn take_footprint(&mut self, device: Ordinal, reading: &Reading<u64>) {
        let sums = self.ledger.devices.entry(Some(device)).or_default();
        let before = std::mem::take(&mut sums.footprint);
        if let &Ok(bytes) = reading {
            let expected = sums.held.saturating_add(before.remainder);
            // After an attach, the first reading has all that came before.
            let is_first = self.watch == Watch::Attached && before.reading.is_none();
            if bytes > expected && !is_first {
                self.charge(device, bytes - expected, &before);
            } else if let Some(purpose) = before.slowest.as_ref().and_then(|suspect| purpose_of(&suspect.call)) {
                self.refund(device, expected.saturating_sub(bytes), |other| other == purpose);
            }
            // What is still counted beyond the reading comes off the other purposes first, and the contexts last.
            for is_context in [false, true] {
                let counted = self.ledger.devices[&Some(device)].held;
                self.refund(device, counted.saturating_sub(bytes), |other| (other == Purpose::Contexts) == is_context);
            }
        }
        let sums = self.ledger.devices.entry(Some(device)).or_default();
        sums.footprint.remainder = reading.as_ref().map_or(0, |bytes| bytes.saturating_sub(sums.held));
        sums.footprint.reading = Some(reading.clone());
    }

    fn charge(&mut self, device: Ordinal, bytes: u64, since: &Footprint) {
        let mut payers = Vec::new();
        for context in since.new_contexts.iter().filter_map(|id| self.contexts.get(id)) {
            if let Some(made) = &context.made
                && context.is_alive()
                && context.kind != ContextKind::Green
            {
                payers.push((made.clone(), Purpose::Contexts, Some(context.id)));
            }
        }
        if payers.is_empty()
            && let Some(suspect) = &since.slowest
            && suspect.context.and_then(|id| self.contexts.get(&id)).is_some_and(|context| context.is_alive())
            && let Some(purpose) = purpose_of(&suspect.call)
        {
            payers.push((suspect.call.clone(), purpose, suspect.context));
        }
        for (call, purpose, context) in &payers {
            let at = self.ledger.open(site_key(call, *purpose, *context), call, *purpose, Some(device));
            self.ledger.accounts[at].context = *context;
            self.ledger.change(at, signed(bytes / payers.len() as u64), 0, self.time, Some(call));
        }
    }

    /// Takes bytes off the inferred accounts, the newest first.
    fn refund(&mut self, device: Ordinal, mut bytes: u64, is_wanted: impl Fn(Purpose) -> bool) {
        for at in (0..self.ledger.accounts.len()).rev() {
            if bytes == 0 {
                return;
            }
            let account = &self.ledger.accounts[at];
            if account.device == Some(device) && account.purpose.is_inferred() && is_wanted(account.purpose) {
                let given = bytes.min(account.amount.bytes).min(i64::MAX as u64);
                self.ledger.change(at, -(given as i64), 0, self.time, None);
                bytes -= given;
            }
        }
    }
}
