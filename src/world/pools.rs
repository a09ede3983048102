//! The inside of each owner's pools: how much is in use, how much is only cache, and which lines have the live blocks.

use super::ledger::Growth;
use super::{Mark, Process};
use crate::event::pool::{Blocks, LineFigures, POOLING_OWNERS, PoolFigures, PoolNews};
use crate::event::{Name, Ordinal, Purpose, Watch};
use std::collections::BTreeMap;
use std::sync::Arc;

/// No agent has more pools and lines than these, so only a damaged trace can.
const MOST_POOLS: usize = 256;
const MOST_LINES: usize = 1 << 14;

#[derive(Clone, Debug)]
pub struct Pool {
    /// A call of its owner's. Its line means nothing.
    pub call: Mark,
    pub figures: PoolFigures,
    /// The floor under what is in use.
    pub growth: Growth,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub call: Mark,
    pub figures: LineFigures,
    /// The floor under its live bytes.
    pub growth: Growth,
}

#[derive(Clone, Debug, Default)]
pub struct Pools {
    pub all: BTreeMap<u32, Pool>,
    pub lines: BTreeMap<u32, Line>,
    /// Whether `--tensors` is on.
    pub is_followed: bool,
    /// Why an owner's pools are no longer followed. With no owner, why the Python helper is not running.
    pub stopped: BTreeMap<Option<Name>, Name>,
}

/// Why it is not known how much of a pool is in use.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    NeedsTensors,
    /// Following it has stopped, for this reason.
    Stopped(Name),
    /// The pool has said nothing: it has been idle since an attach, or is of a sort or a version that cannot be read.
    Silent,
}

/// All of one owner's pools on one device.
#[derive(Clone, Debug)]
pub struct OwnersPool {
    pub owner: Name,
    pub device: Ordinal,
    pub reserved: u64,
    pub used: Result<u64, Unknown>,
}

/// The live blocks of one line.
#[derive(Clone, Debug)]
pub struct Tensors {
    /// It has no line if the blocks were made before they could be followed.
    pub call: Mark,
    pub device: Option<Ordinal>,
    pub blocks: Blocks,
    /// When they were made, on average. It is not known for the peak.
    pub made: Option<u64>,
}

impl OwnersPool {
    pub fn is_of(&self, owner: &Name, device: Option<Ordinal>) -> bool {
        self.owner == *owner && Some(self.device) == device
    }

    /// What is reserved and not in use.
    pub fn cached(&self) -> Option<u64> {
        Some(self.reserved.saturating_sub(*self.used.as_ref().ok()?))
    }
}

impl Pools {
    fn learn(&mut self, news: &PoolNews, mark: Option<Mark>, time: u64) {
        match (news, mark) {
            (&PoolNews::Pool(figures), Some(call)) if (figures.id as usize) < MOST_POOLS => {
                // A sample that was taken before the pool stopped can arrive after the news of that.
                if self.stopped.contains_key(&Some(call.owner().clone())) {
                    return;
                }
                let pool = self.all.entry(figures.id).or_insert(Pool { call, figures, growth: Growth::default() });
                pool.figures = figures;
                pool.growth.follow(time, figures.floor);
            }
            (&PoolNews::Line(figures), Some(call))
                if (figures.id as usize) < MOST_LINES && self.all.contains_key(&figures.pool) =>
            {
                let line = self.lines.entry(figures.id).or_insert(Line { call, figures, growth: Growth::default() });
                line.figures = figures;
                line.growth.follow(time, figures.floor);
            }
            (PoolNews::Followed, _) => self.is_followed = true,
            (PoolNews::Stopped(reason), mark) => self.stop(mark.map(|mark| mark.owner().clone()), reason),
            _ => {}
        }
    }

    /// Figures that are no longer kept up would soon be wrong, so they are dropped.
    fn stop(&mut self, owner: Option<Name>, reason: &Name) {
        self.all.retain(|_, pool| Some(pool.call.owner()) != owner.as_ref());
        self.lines.retain(|_, line| self.all.contains_key(&line.figures.pool));
        if self.stopped.len() < MOST_POOLS {
            self.stopped.insert(owner, reason.clone());
        }
    }

    fn why_unknown(&self, owner: &Name) -> Unknown {
        // PyTorch's allocator reports by itself, and the Python helper reads these two.
        let needs_helper = ["cupy", "jax"].contains(&&**owner);
        let of_helper = self.stopped.get(&None).filter(|_| needs_helper);
        match self.stopped.get(&Some(owner.clone())).or(of_helper) {
            Some(reason) => Unknown::Stopped(reason.clone()),
            None if needs_helper && !self.is_followed => Unknown::NeedsTensors,
            None => Unknown::Silent,
        }
    }

    pub fn device_of(&self, line: &Line) -> Option<Ordinal> {
        Some(self.all.get(&line.figures.pool)?.figures.device)
    }

    /// Whether the lines of an owner's blocks on a device are known.
    pub fn has_lines(&self, owner: &Name, device: Option<Ordinal>) -> bool {
        self.lines.values().any(|line| line.call.owner() == owner && self.device_of(line) == device)
    }

    fn list(&self, blocks_of: impl Fn(&LineFigures) -> (Blocks, Option<u64>)) -> Vec<Tensors> {
        let mut listed = Vec::new();
        for line in self.lines.values() {
            let (blocks, made) = blocks_of(&line.figures);
            if blocks.bytes > 0 {
                listed.push(Tensors { call: line.call.clone(), device: self.device_of(line), blocks, made });
            }
        }
        listed.sort_by_key(|tensors| std::cmp::Reverse(tensors.blocks.bytes));
        listed
    }

    /// Live blocks by the line that made them, largest first.
    pub fn tensors(&self) -> Vec<Tensors> {
        self.list(|line| (line.live, Some(line.made)))
    }

    /// The same at the moment when live blocks took most. That can be later than the peak of what was reserved.
    pub fn tensors_at_peak(&self) -> Vec<Tensors> {
        self.list(|line| (line.at_peak, None))
    }

    pub(super) fn weight(&self) -> usize {
        4 * (self.all.len() + self.lines.len())
    }
}

impl Process {
    /// The agent stops counting when the program's own code has ended, since Python then frees everything. So figures
    /// that arrive during exit are still those from before it.
    pub(super) fn learn_of_pool(&mut self, news: &PoolNews, mark: Option<Mark>) {
        if let Some(settled) = &mut self.before_exit {
            Arc::make_mut(settled).pools.learn(news, mark.clone(), self.time);
        }
        self.pools.learn(news, mark, self.time);
    }

    /// What each owner has from the driver on each device, if it is known to keep that in a pool.
    fn pooled_by_owner(&self) -> BTreeMap<(Name, Ordinal), u64> {
        let mut pooled = BTreeMap::<(Name, Ordinal), u64>::new();
        for account in self.ledger.accounts().filter(|account| account.purpose.is_owned()) {
            let owner = account.call.owner();
            let is_pooled = account.purpose == Purpose::Pool
                || POOLING_OWNERS.contains(&&**owner) && !account.call.is_scripted()
                || self.pools.stopped.contains_key(&Some(owner.clone()));
            if is_pooled && let Some(device) = account.device {
                let sum = pooled.entry((owner.clone(), device)).or_default();
                *sum = sum.saturating_add(account.amount.bytes);
            }
        }
        pooled
    }

    /// `figures_of` gives a pool's used and reserved bytes.
    fn sum_pools(&self, figures_of: impl Fn(&PoolFigures) -> (u64, u64)) -> BTreeMap<(Name, Ordinal), OwnersPool> {
        let mut sums = BTreeMap::<(Name, Ordinal), OwnersPool>::new();
        for pool in self.pools.all.values() {
            let owner = pool.call.owner().clone();
            let device = pool.figures.device;
            let (used, reserved) = figures_of(&pool.figures);
            let empty = OwnersPool { owner: owner.clone(), device, reserved: 0, used: Ok(0) };
            let sum = sums.entry((owner, device)).or_insert(empty);
            sum.reserved = sum.reserved.saturating_add(reserved);
            sum.used = sum.used.clone().map(|so_far| so_far.saturating_add(used));
        }
        sums
    }

    /// Each owner's pools on each device as they are now, largest first.
    pub fn owners_pools(&self) -> Vec<OwnersPool> {
        let mut sums = self.sum_pools(|pool| (pool.used, pool.reserved));
        for ((owner, device), held) in self.pooled_by_owner() {
            let used = Err(self.pools.why_unknown(&owner));
            let unseen = OwnersPool { owner: owner.clone(), device, reserved: held, used };
            let sum = sums.entry((owner, device)).or_insert(unseen);
            // A pool's own figure is only sampled, and it may have given memory back since.
            if self.watch == Watch::FromStart && self.is_complete() {
                sum.reserved = sum.reserved.min(held.max(sum.used.clone().unwrap_or(0)));
            }
        }
        largest_first(sums)
    }

    /// Each pool whose use is known, at the moment when it had most in use.
    pub fn owners_pools_at_peak(&self) -> Vec<OwnersPool> {
        largest_first(self.sum_pools(|pool| (pool.most_used, pool.reserved_at_most)))
    }
}

fn largest_first(sums: BTreeMap<(Name, Ordinal), OwnersPool>) -> Vec<OwnersPool> {
    let mut listed: Vec<OwnersPool> = sums.into_values().filter(|pool| pool.reserved > 0).collect();
    listed.sort_by_key(|pool| std::cmp::Reverse(pool.reserved));
    listed
}
