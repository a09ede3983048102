//! A process's memory by site, by purpose and by device, and as it was at its peak.
//!
//! What owners hold comes from the agent's totals or, in a script or an older trace, from their resources. What the
//! driver takes for itself is inferred from NVML, in `footprint`.

mod fold;
mod footprint;
mod growth;

pub use footprint::Footprint;
pub use growth::{Growth, Step};

use super::{ContextId, Mark};
use crate::event::{Author, Name, Ordinal, Purpose};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use std::collections::BTreeMap;

/// What an empty context took on an H200, and so takes on the model.
pub const CONTEXT_BYTES: u64 = 518 << 20;
/// Empty accounts are dropped once the number of accounts has doubled, and grown by this many more.
const PRUNE_SLACK: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Key {
    Agents(u64),
    Site(u64, Purpose, Option<ContextId>),
}

/// What one call path holds for one purpose in one context.
#[derive(Clone, Debug)]
pub struct Account {
    /// The call that added most.
    pub call: Mark,
    pub purpose: Purpose,
    pub device: Option<Ordinal>,
    /// The context that it dies with.
    pub context: Option<ContextId>,
    pub amount: Amount,
    pub growth: Growth,
    largest_rise: u64,
    /// The number of the latest peak after which it has changed.
    changed_after_peak: u64,
    /// Its bytes at that peak.
    bytes_at_peak: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub bytes: u64,
    /// What the driver took for them.
    pub held: u64,
    pub count: u64,
}

/// The moment at which owners held most.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    pub bytes: u64,
    pub time: u64,
    pub index: u64,
    number: u64,
}

/// What one owner holds through one line, for one purpose on one device.
#[derive(Clone, Debug)]
pub struct Share {
    pub call: Mark,
    pub purpose: Purpose,
    pub device: Option<Ordinal>,
    pub bytes: u64,
    pub count: u64,
}

/// Sums for one device.
#[derive(Clone, Debug, Default)]
pub struct Sums {
    /// By `Purpose`.
    bytes: [u64; Purpose::ALL.len()],
    /// All that NVML would count of them, with the rounding.
    held: u64,
    pub footprint: Footprint,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    accounts: IndexMap<Key, Account, FxBuildHasher>,
    pub devices: BTreeMap<Option<Ordinal>, Sums>,
    /// What owners hold, on all devices.
    pub owned: u64,
    pub peak: Peak,
    /// Whether what owners hold comes from the agent.
    pub is_counted: bool,
    /// How many accounts there were when the empty ones were last dropped.
    pruned_to: usize,
}

impl Sums {
    pub fn of(&self, purpose: Purpose) -> u64 {
        self.bytes[purpose as usize]
    }

    fn sum(&self, is_wanted: impl Fn(Purpose) -> bool) -> u64 {
        Purpose::ALL
            .iter()
            .filter(|purpose| is_wanted(**purpose))
            .fold(0, |sum, purpose| sum.saturating_add(self.of(*purpose)))
    }

    /// What owners hold of what NVML counts.
    pub fn owned(&self) -> u64 {
        self.sum(|purpose| purpose.is_owned() && purpose.is_in_nvml())
    }

    /// The unused parts of the driver's blocks.
    pub fn rounding(&self) -> u64 {
        self.held.saturating_sub(self.sum(Purpose::is_in_nvml))
    }

    /// What the process takes of the device: all that is counted, and the remainder at the latest reading.
    pub fn total(&self) -> u64 {
        self.held.saturating_add(self.footprint.remainder)
    }

    /// All but what owners hold, by name, where there is any.
    pub fn overheads(&self) -> Vec<(&'static str, u64)> {
        let inferred = Purpose::ALL.iter().filter(|purpose| purpose.is_inferred());
        let mut parts: Vec<_> = inferred.map(|purpose| (purpose.word(), self.of(*purpose))).collect();
        parts.extend([("rounding", self.rounding()), ("remainder", self.footprint.remainder)]);
        parts.retain(|(_, bytes)| *bytes > 0);
        parts
    }
}

impl Share {
    /// Whether the line is only the one that made a pool grow. Packages serve their arrays from pools of their own.
    pub fn is_pooled(&self) -> bool {
        self.purpose == Purpose::Pool || self.purpose.is_owned() && self.call.origin.caller.author == Author::Package
    }
}

impl Account {
    /// What its growth is measured in: bytes, or for streams and modules their number.
    pub fn level(&self) -> u64 {
        if self.purpose.is_inferred() { self.amount.count } else { self.amount.bytes }
    }
}

/// Each owner's sum.
pub fn by_owner(shares: &[Share]) -> BTreeMap<Name, u64> {
    let mut owners = BTreeMap::<Name, u64>::new();
    for share in shares {
        let sum = owners.entry(share.call.owner().clone()).or_default();
        *sum = sum.saturating_add(share.bytes);
    }
    owners
}

/// Joins the call paths of one line, and puts the largest first.
fn shares<'a>(accounts: impl Iterator<Item = (&'a Account, u64)>) -> Vec<Share> {
    let mut accounts: Vec<_> = accounts.filter(|(_, bytes)| *bytes > 0).collect();
    accounts.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    let mut lines = IndexMap::<_, Share>::new();
    for (Account { call, purpose, device, amount, .. }, bytes) in accounts {
        let key = (call.owner(), call.origin.telling_frames(), call.origin.caller.inferred, *purpose, *device);
        let share = lines.entry(key).or_insert_with(|| Share {
            call: call.clone(),
            purpose: *purpose,
            device: *device,
            bytes: 0,
            count: 0,
        });
        share.bytes = share.bytes.saturating_add(bytes);
        share.count = share.count.saturating_add(amount.count);
    }
    let mut shares: Vec<Share> = lines.into_values().collect();
    shares.sort_by_key(|share| std::cmp::Reverse(share.bytes));
    shares
}

impl Ledger {
    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.accounts.values()
    }

    pub fn shares(&self, is_wanted: impl Fn(&Account) -> bool) -> Vec<Share> {
        shares(self.accounts().filter(|account| is_wanted(account)).map(|account| (account, account.amount.bytes)))
    }

    /// What owners held at the peak. The counts are the present ones.
    pub fn shares_at_peak(&self) -> Vec<Share> {
        let then = |account: &Account| {
            if account.changed_after_peak == self.peak.number { account.bytes_at_peak } else { account.amount.bytes }
        };
        shares(self.accounts().filter(|account| account.purpose.is_owned()).map(|account| (account, then(account))))
    }

    /// What each owner holds, on one device or on all.
    pub fn owners(&self, device: Option<Ordinal>) -> BTreeMap<Name, u64> {
        let mut owners = BTreeMap::<Name, u64>::new();
        for account in self.accounts() {
            if account.purpose.is_owned() && account.amount.bytes > 0 && (device.is_none() || account.device == device)
            {
                let sum = owners.entry(account.call.owner().clone()).or_default();
                *sum = sum.saturating_add(account.amount.bytes);
            }
        }
        owners
    }

    /// What the agent's total with this id has now.
    pub fn bytes_of(&self, id: u64) -> u64 {
        self.accounts.get(&Key::Agents(id)).map_or(0, |account| account.amount.bytes)
    }

    pub fn on(&self, device: Ordinal) -> Option<&Sums> {
        self.devices.get(&Some(device))
    }

    pub(super) fn weight(&self) -> usize {
        2 * self.accounts.len()
    }

    /// Returns the account's place, which holds until another is opened.
    fn open(&mut self, key: Key, call: &Mark, purpose: Purpose, device: Option<Ordinal>) -> usize {
        if let Some(at) = self.accounts.get_index_of(&key) {
            return at;
        }
        if self.accounts.len() > 2 * self.pruned_to + PRUNE_SLACK {
            let number = self.peak.number;
            self.accounts.retain(|_, account| {
                let was_in_peak = account.changed_after_peak == number && account.bytes_at_peak > 0;
                account.amount != Amount::default() || was_in_peak
            });
            self.pruned_to = self.accounts.len();
        }
        let account = Account {
            call: call.clone(),
            purpose,
            device,
            context: None,
            amount: Amount::default(),
            growth: Growth::default(),
            largest_rise: 0,
            changed_after_peak: self.peak.number,
            bytes_at_peak: 0,
        };
        self.accounts.insert_full(key, account).0
    }

    /// `by` is the call that adds to it, if one does.
    fn set(&mut self, at: usize, amount: Amount, time: u64, by: Option<&Mark>) {
        let account = &mut self.accounts[at];
        let old = std::mem::replace(&mut account.amount, amount);
        if account.changed_after_peak != self.peak.number {
            account.changed_after_peak = self.peak.number;
            account.bytes_at_peak = old.bytes;
        }
        let rise = amount.bytes.saturating_sub(old.bytes);
        if let Some(by) = by
            && (rise > account.largest_rise || old == Amount::default())
        {
            account.call = by.clone();
            account.largest_rise = rise;
        }
        account.growth.follow(time, account.level());
        let moved = |sum: u64, old: u64, new: u64| sum.saturating_sub(old).saturating_add(new);
        let sums = self.devices.entry(account.device).or_default();
        sums.bytes[account.purpose as usize] = moved(sums.of(account.purpose), old.bytes, amount.bytes);
        if account.purpose.is_in_nvml() {
            sums.held = moved(sums.held, old.held, amount.held);
        }
        if account.purpose.is_owned() {
            self.owned = moved(self.owned, old.bytes, amount.bytes);
        }
        if self.owned > self.peak.bytes {
            self.peak = Peak {
                bytes: self.owned,
                time,
                index: by.map_or(self.peak.index, |by| by.index),
                number: self.peak.number + 1,
            };
        }
    }

    fn change(&mut self, at: usize, bytes: i64, count: i64, time: u64, by: Option<&Mark>) {
        let old = self.accounts[at].amount;
        let bytes = old.bytes.saturating_add_signed(bytes);
        let count = old.count.saturating_add_signed(count);
        self.set(at, Amount { bytes, held: bytes, count }, time, by);
    }

    fn empty(&mut self, time: u64, is_gone: impl Fn(&Key, &Account) -> bool) {
        for at in 0..self.accounts.len() {
            if let Some((key, account)) = self.accounts.get_index(at)
                && account.amount != Amount::default()
                && is_gone(key, account)
            {
                self.set(at, Amount::default(), time, None);
            }
        }
    }
}
