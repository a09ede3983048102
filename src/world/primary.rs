//! A device's primary context: its references, and who holds them.

use super::{ContextId, Mark};
use crate::event::{Handle, Name};
use std::collections::BTreeMap;

/// Sites past this many are merged into their holder's latest claim.
const CLAIMS: usize = 4096;

/// References that one site on one thread took, and has not given back.
#[derive(Clone, Debug)]
pub struct Claim {
    pub first: Mark,
    pub count: u32,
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
    pub claims: Vec<Claim>,
    /// The first over-release that has not been made good.
    pub over_release: Option<Mark>,
    pub last_release: Option<Mark>,
}

impl Primary {
    pub fn claimed(&self) -> u32 {
        self.claims.iter().fold(0, |sum, claim| sum.saturating_add(claim.count))
    }

    /// References that no call we saw accounts for.
    pub fn unclaimed(&self) -> u32 {
        self.refcount.unwrap_or(0).saturating_sub(self.claimed())
    }

    pub fn by_owner(&self) -> BTreeMap<Name, u32> {
        let mut owners = BTreeMap::<Name, u32>::new();
        for claim in &self.claims {
            let count = owners.entry(claim.first.owner().clone()).or_default();
            *count = count.saturating_add(claim.count);
        }
        owners
    }

    /// The claim that a release by this caller gives up: its holder's, else one that its owner took itself.
    fn claim_of(&self, by: &Mark) -> Option<usize> {
        let holder = |claim: &Claim| claim.first.origin.caller.holder == by.origin.caller.holder;
        let owner = |claim: &Claim| claim.first.owner() == by.owner();
        (self.claims.iter().rposition(|claim| holder(claim) && owner(claim)))
            .or_else(|| self.claims.iter().rposition(holder))
            .or_else(|| self.claims.iter().rposition(|claim| owner(claim) && !claim.first.origin.caller.is_runtime()))
    }

    /// Whether the caller has, or for all we know may have, a reference of its own to release.
    pub fn may_release(&self, by: &Mark) -> bool {
        self.claim_of(by).is_some() || self.refcount.is_none() || self.unclaimed() > 0
    }

    pub(super) fn add_to_refcount(&mut self, change: i64) {
        if let Some(count) = &mut self.refcount {
            *count = i64::from(*count).saturating_add(change).clamp(0, u32::MAX.into()) as u32;
        }
        self.measured = false;
    }

    pub(super) fn take(&mut self, by: &Mark, count: u32) {
        self.add_to_refcount(count.into());
        let same = |claim: &Claim| {
            claim.first.tid == by.tid
                && claim.first.origin.same_site(&by.origin)
                && claim.first.origin.caller.holder == by.origin.caller.holder
        };
        let merged = if self.claims.len() >= CLAIMS { self.claim_of(by) } else { None };
        match self.claims.iter().rposition(same).or(merged) {
            Some(at) => self.claims[at].count = self.claims[at].count.saturating_add(count),
            None => self.claims.push(Claim { first: by.clone(), count }),
        }
    }

    pub(super) fn give_back(&mut self, by: &Mark) {
        if !self.may_release(by) && self.refcount != Some(0) {
            self.over_release.get_or_insert(by.clone());
        }
        self.drop_claim(by, 1);
        self.add_to_refcount(-1);
        self.last_release = Some(by.clone());
    }

    pub(super) fn drop_claim(&mut self, by: &Mark, mut count: u32) {
        while count > 0
            && let Some(at) = self.claim_of(by)
        {
            let dropped = count.min(self.claims[at].count);
            count -= dropped;
            self.claims[at].count -= dropped;
            if self.claims[at].count == 0 {
                self.claims.remove(at);
            }
        }
    }

    /// Forgets an over-release once nobody is short of a reference any more.
    pub(super) fn settle(&mut self) {
        if self.refcount >= Some(self.claimed()) {
            self.over_release = None;
        }
    }
}
