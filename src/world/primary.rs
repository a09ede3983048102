//! A device's primary context: its references, and who holds them.

use super::{ContextId, Mark};
use crate::event::{Handle, Holder, Name};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A holder's sites past this many are merged into its latest claim.
const CLAIMS: usize = 4096;

/// References that one site on one thread took, and has not given back.
#[derive(Clone, Debug)]
pub struct Claim {
    pub first: Mark,
    pub count: u32,
}

/// Claims in the order in which they were first taken, each under a number of its own.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    all: BTreeMap<u64, Claim>,
    by_holder: FxHashMap<Holder, Vec<u64>>,
    /// Those that an owner took itself, and not through a runtime.
    direct: FxHashMap<Name, Vec<u64>>,
    total: u64,
}

impl Claims {
    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.all.values()
    }

    fn of_holder(&self, by: &Mark) -> &[u64] {
        self.by_holder.get(&by.origin.caller.holder).map_or(&[], Vec::as_slice)
    }

    /// The claim that a release by this caller gives up: its holder's, else one that its owner took itself.
    fn released_by(&self, by: &Mark) -> Option<u64> {
        let held = self.of_holder(by);
        let own = held.iter().rfind(|number| self.all[number].first.owner() == by.owner());
        own.or(held.last()).or_else(|| self.direct.get(by.owner())?.last()).copied()
    }

    fn add(&mut self, by: &Mark, count: u32) {
        let held = self.of_holder(by);
        let is_same = |claim: &Claim| claim.first.tid == by.tid && claim.first.origin.same_site(&by.origin);
        let number = match held.iter().rfind(|number| is_same(&self.all[number])) {
            Some(same) => Some(*same),
            None if held.len() >= CLAIMS => self.released_by(by),
            None => None,
        };
        let number = number.unwrap_or_else(|| self.open(by));
        if let Some(claim) = self.all.get_mut(&number) {
            let added = count.min(u32::MAX - claim.count);
            claim.count += added;
            self.total += u64::from(added);
        }
    }

    fn open(&mut self, by: &Mark) -> u64 {
        let number = self.all.last_key_value().map_or(0, |(last, _)| last + 1);
        self.all.insert(number, Claim { first: by.clone(), count: 0 });
        self.by_holder.entry(by.origin.caller.holder.clone()).or_default().push(number);
        if !by.origin.caller.is_runtime() {
            self.direct.entry(by.owner().clone()).or_default().push(number);
        }
        number
    }

    pub(super) fn remove(&mut self, by: &Mark, mut count: u32) {
        while count > 0
            && let Some(number) = self.released_by(by)
            && let Some(claim) = self.all.get_mut(&number)
        {
            let dropped = count.min(claim.count);
            count -= dropped;
            claim.count -= dropped;
            self.total -= u64::from(dropped);
            if claim.count == 0 {
                let caller = &claim.first.origin.caller;
                if let Some(numbers) = self.by_holder.get_mut(&caller.holder) {
                    numbers.retain(|other| *other != number);
                }
                if let Some(numbers) = self.direct.get_mut(&caller.owner) {
                    numbers.retain(|other| *other != number);
                }
                self.all.remove(&number);
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Primary {
    pub handle: Option<Handle>,
    /// The latest generation, dead or alive.
    pub context: Option<ContextId>,
    pub generations: u32,
    /// How many resets have been seen.
    pub resets: u64,
    /// None after an attach, until it has been read.
    pub refcount: Option<u32>,
    /// Whether `refcount` was read from the driver since it last changed.
    pub measured: bool,
    pub flags: Option<u32>,
    /// After an over-release the claims add up to more than the refcount.
    pub claims: Claims,
    /// The first over-release that has not been made good.
    pub over_release: Option<Mark>,
    pub last_release: Option<Mark>,
}

impl Primary {
    pub fn claimed(&self) -> u32 {
        u32::try_from(self.claims.total).unwrap_or(u32::MAX)
    }

    /// References that no call we saw accounts for.
    pub fn unclaimed(&self) -> u32 {
        self.refcount.unwrap_or(0).saturating_sub(self.claimed())
    }

    pub fn by_owner(&self) -> BTreeMap<Name, u32> {
        let mut owners = BTreeMap::<Name, u32>::new();
        for claim in self.claims.iter() {
            let count = owners.entry(claim.first.owner().clone()).or_default();
            *count = count.saturating_add(claim.count);
        }
        owners
    }

    /// Whether the caller has, or for all we know may have, a reference of its own to release.
    pub fn may_release(&self, by: &Mark) -> bool {
        self.claims.released_by(by).is_some() || self.refcount.is_none() || self.unclaimed() > 0
    }

    pub(super) fn add_to_refcount(&mut self, change: i64) {
        if let Some(count) = &mut self.refcount {
            *count = i64::from(*count).saturating_add(change).clamp(0, u32::MAX.into()) as u32;
        }
        self.measured = false;
    }

    pub(super) fn take(&mut self, by: &Mark, count: u32) {
        self.add_to_refcount(count.into());
        self.claims.add(by, count);
    }

    pub(super) fn give_back(&mut self, by: &Mark) {
        if !self.may_release(by) && self.refcount != Some(0) {
            self.over_release.get_or_insert(by.clone());
        }
        self.claims.remove(by, 1);
        self.add_to_refcount(-1);
        self.last_release = Some(by.clone());
    }

    /// Forgets an over-release once nobody is short of a reference any more.
    pub(super) fn settle(&mut self) {
        if self.refcount >= Some(self.claimed()) {
            self.over_release = None;
        }
    }
}
