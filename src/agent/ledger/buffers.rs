//! Allocations that have an address, and the blocks that the driver takes for them.

use super::accounts::{Accounts, Slot};
use crate::calls::Purpose;
use crate::hash::Map;

/// `cuMemAlloc` takes whole blocks of this size, and puts small buffers into one together.
const BLOCK: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub struct Buffer {
    pub address: u64,
    pub bytes: u64,
    pub account: Slot,
    /// When its call returned.
    pub made: u64,
}

#[derive(Default)]
pub struct Buffers {
    by_address: Map<u64, Buffer>,
    /// The blocks in which a buffer begins or ends: how many do, and whose account has the block.
    shared: Map<u64, (u32, Slot)>,
}

/// The blocks at a buffer's two ends, and the bytes of those between them.
fn blocks(buffer: &Buffer) -> ([u64; 2], u64) {
    let first = buffer.address / BLOCK;
    let last = buffer.address.saturating_add(buffer.bytes.max(1) - 1) / BLOCK;
    ([first, last], (last - first).saturating_sub(1) * BLOCK)
}

impl Buffers {
    pub fn has_room(&mut self) -> bool {
        self.by_address.try_reserve(1).is_ok() && self.shared.try_reserve(2).is_ok()
    }

    pub fn add(&mut self, accounts: &mut Accounts, buffer: Buffer) {
        let total = accounts.total(buffer.account);
        total.bytes = total.bytes.wrapping_add(buffer.bytes);
        total.count += 1;
        // Its context has died unseen.
        if let Some(stale) = self.by_address.insert(buffer.address, buffer) {
            self.subtract(accounts, stale);
        }
        let is_in_blocks = accounts.whose(buffer.account).purpose == Purpose::Buffers;
        let (ends, between) = blocks(&buffer);
        accounts.total(buffer.account).held += if is_in_blocks { between } else { buffer.bytes };
        for block in if is_in_blocks { &ends[..] } else { &[] } {
            let (users, _) = self.shared.entry(*block).or_insert((0, buffer.account));
            if *users == 0 {
                accounts.total(buffer.account).held += BLOCK;
            }
            *users += 1;
        }
    }

    /// Frees its address for another buffer. It stays in the totals until it is subtracted, or put back.
    pub fn take(&mut self, address: u64) -> Option<Buffer> {
        self.by_address.remove(&address)
    }

    pub fn put_back(&mut self, accounts: &mut Accounts, buffer: Buffer) {
        if self.by_address.contains_key(&buffer.address) || !self.has_room() {
            return self.subtract(accounts, buffer);
        }
        self.by_address.insert(buffer.address, buffer);
    }

    pub fn subtract(&mut self, accounts: &mut Accounts, buffer: Buffer) {
        let is_in_blocks = accounts.whose(buffer.account).purpose == Purpose::Buffers;
        let (ends, between) = blocks(&buffer);
        let total = accounts.total(buffer.account);
        total.bytes = total.bytes.wrapping_sub(buffer.bytes);
        total.count -= 1;
        total.held -= if is_in_blocks { between } else { buffer.bytes };
        for block in if is_in_blocks { &ends[..] } else { &[] } {
            let Some((users, payer)) = self.shared.get_mut(block) else { continue };
            *users -= 1;
            if *users == 0 {
                accounts.total(*payer).held -= BLOCK;
                self.shared.remove(block);
            }
        }
    }

    /// Subtracts those that `is_dead` picks.
    pub fn subtract_dead(&mut self, accounts: &mut Accounts, is_dead: impl Fn(&Accounts, &Buffer) -> bool) {
        let mut all = std::mem::take(&mut self.by_address);
        all.retain(|_, buffer| {
            let is_dead = is_dead(accounts, buffer);
            if is_dead {
                self.subtract(accounts, *buffer);
            }
            !is_dead
        });
        self.by_address = all;
    }
}
