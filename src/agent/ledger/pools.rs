//! Stream-ordered pools. What one reserves is read from the driver, and is the site's that made it grow.

use super::accounts::{Accounts, Slot, Whose};
use super::tensors::{PoolId, Tensors, set_figures};
use crate::calls::Purpose;
use crate::driver;
use crate::hash::Map;
use crate::wire::Source;

const MOST_POOLS: usize = 1024;

struct Pool {
    handle: u64,
    /// None for a pool of host memory.
    device: Option<u32>,
    /// Each growth with its size, oldest first. The latest is given back first.
    growths: Vec<(Slot, u64)>,
    reserved: u64,
    /// The size of its live buffers.
    in_use: u64,
    /// Whether a sync can make it give back what is free.
    trims: bool,
    is_destroyed: bool,
    /// The first call that took memory from it, which tells whose it is.
    first_user: Option<Source>,
    /// Its slot for readers, from then on.
    shown: Option<PoolId>,
    /// What is in use in buffers from before an attach. It is None if the driver has to be asked.
    older: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Pooled {
    pool: u64,
    pub address: u64,
    bytes: u64,
}

#[derive(Default)]
pub struct Pools {
    all: Vec<Pool>,
    buffers: Map<u64, Pooled>,
}

impl Pool {
    fn shrink_to(&mut self, accounts: &mut Accounts, reserved: u64) {
        while self.reserved > reserved
            && let Some((account, left)) = self.growths.last_mut()
        {
            let given = (self.reserved - reserved).min(*left);
            *left -= given;
            self.reserved -= given;
            accounts.subtract(*account, given, *left == 0);
            if *left == 0 {
                self.growths.pop();
            }
        }
    }

    /// Follows the driver down, and returns by how much the pool has grown.
    fn read(&mut self, accounts: &mut Accounts) -> u64 {
        if self.is_destroyed {
            self.shrink_to(accounts, if self.in_use == 0 { 0 } else { self.reserved });
            return 0;
        }
        // SAFETY: a pool is marked before it is destroyed, under the lock that is held here.
        let Some((reserved, threshold)) = (unsafe { driver::pool_reserve(self.handle) }) else { return 0 };
        self.trims = reserved > threshold;
        self.shrink_to(accounts, reserved);
        reserved.saturating_sub(self.reserved)
    }
}

impl Pools {
    fn find(&mut self, handle: u64) -> Option<&mut Pool> {
        self.all.iter_mut().rfind(|pool| pool.handle == handle)
    }

    pub fn add(&mut self, handle: u64, device: Option<u32>) {
        self.all.retain(|pool| !pool.is_destroyed || pool.reserved > 0);
        if self.all.len() < MOST_POOLS {
            self.all.push(Pool {
                handle,
                device,
                growths: Vec::new(),
                reserved: 0,
                in_use: 0,
                trims: true,
                is_destroyed: false,
                first_user: None,
                shown: None,
                older: None,
            });
        }
    }

    pub fn add_if_new(&mut self, handle: u64, device: Option<u32>) {
        if self.find(handle).is_none_or(|pool| pool.is_destroyed) {
            self.add(handle, device);
        }
    }

    /// A call that `was_quick` took nothing from the device, unless the sums say that it must have.
    pub fn allocate(
        &mut self,
        accounts: &mut Accounts,
        mut whose: Whose,
        handle: u64,
        (address, bytes): (u64, u64),
        was_quick: bool,
    ) {
        self.add_if_new(handle, Some(whose.device));
        self.put(accounts, Pooled { pool: handle, address, bytes });
        let Some(pool) = self.find(handle) else { return };
        pool.in_use = pool.in_use.saturating_add(bytes);
        pool.first_user.get_or_insert(whose.source);
        if was_quick && pool.in_use <= pool.reserved {
            return;
        }
        match pool.device {
            Some(device) => whose.device = device,
            None => whose.purpose = Purpose::Pinned,
        }
        let grown = pool.read(accounts);
        if grown > 0
            && let Some(account) = accounts.open(whose)
        {
            accounts.add(account, grown);
            pool.reserved += grown;
            pool.growths.push((account, grown));
        }
    }

    /// One that had its address was freed unseen, as a graph frees its own.
    pub fn put(&mut self, accounts: &mut Accounts, buffer: Pooled) {
        if self.buffers.try_reserve(1).is_ok()
            && let Some(stale) = self.buffers.insert(buffer.address, buffer)
        {
            self.free(accounts, stale);
        }
    }

    /// It stays in use until it is freed, or put back.
    pub fn take(&mut self, address: u64) -> Option<Pooled> {
        self.buffers.remove(&address)
    }

    /// Returns whether a later sync may give the buffer's memory back.
    pub fn free(&mut self, accounts: &mut Accounts, buffer: Pooled) -> bool {
        let Some(pool) = self.find(buffer.pool) else { return false };
        pool.in_use = pool.in_use.saturating_sub(buffer.bytes);
        if pool.is_destroyed {
            pool.read(accounts);
        }
        pool.trims
    }

    pub fn set_destroyed(&mut self, handle: u64, is_destroyed: bool) {
        if let Some(pool) = self.find(handle) {
            pool.is_destroyed = is_destroyed;
        }
    }

    /// A buffer that is not known has been freed, and may have been one of a pool's from before the attach.
    pub fn forget_older(&mut self) {
        for pool in &mut self.all {
            pool.older = None;
        }
    }

    /// Shows readers how much of each pool of device memory is in use.
    pub fn show(&mut self, tensors: &mut Tensors, is_attached: bool) {
        for pool in &mut self.all {
            let Some(source) = pool.first_user else { continue };
            let Some(device) = pool.device else { continue };
            if pool.older.is_none() && is_attached && !pool.is_destroyed {
                // SAFETY: a pool is marked before it is destroyed, under the lock that is held here.
                let used = unsafe { driver::pool_used(pool.handle) };
                pool.older = Some(used.unwrap_or(0).saturating_sub(pool.in_use));
            }
            // What a graph allocates is counted in `in_use`, and does not come out of the reserve.
            let used = pool.in_use.saturating_add(pool.older.unwrap_or(0)).min(pool.reserved);
            pool.shown = pool.shown.or_else(|| tensors.open_pool(source, device, used, pool.reserved));
            if let Some(id) = pool.shown {
                set_figures(tensors.pool(id), used, pool.reserved);
            }
        }
    }

    pub fn id_of(&mut self, handle: u64) -> Option<PoolId> {
        self.find(handle)?.shown
    }

    /// Finds out what every pool has given back. Returns whether a sync may make one give back more.
    pub fn read_all(&mut self, accounts: &mut Accounts) -> bool {
        let mut has_slack = false;
        for pool in self.all.iter_mut().filter(|pool| pool.reserved > 0) {
            pool.read(accounts);
            has_slack |= pool.trims && pool.reserved > pool.in_use;
        }
        has_slack
    }
}
