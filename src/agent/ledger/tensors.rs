//! The blocks inside pools. Each is kept here, and only the totals of each call path are shared with readers.

use crate::hash::{Map, mix};
use crate::wire::{BLOCK_TIME_UNIT, MAX_PATHS, MAX_POOLS, PathSlot, PoolSlot, Region, Site, Source, missed};
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Past this many live blocks, new ones have no line.
const MOST_BLOCKS: usize = 1_500_000;

/// A pool's place in `Region::pools`.
pub type PoolId = u8;

#[derive(Clone, Copy)]
struct Block {
    bytes: u64,
    /// In `BLOCK_TIME_UNIT`s.
    made: u32,
    path: u16,
}

pub struct Tensors {
    region: &'static Region,
    blocks: Map<u64, Block>,
    /// Each path's place in `Region::paths`, by the hash of its pool and source.
    paths: Map<u64, u16>,
    /// By pool, the bytes of its blocks.
    followed: [u64; MAX_POOLS],
    /// By pool, one block that stands for all that is in use and was not seen being made.
    unseen: [Option<Block>; MAX_POOLS],
    live: u64,
    peak: u64,
}

/// Stores a pool's figures. Its allocator's own lock keeps two threads from doing so at once.
#[inline(always)]
pub fn set_figures(pool: &PoolSlot, used: u64, reserved: u64) {
    pool.used.store(used, Relaxed);
    pool.reserved.store(reserved, Relaxed);
    if used < pool.floor.load(Relaxed) {
        pool.floor.store(used, Relaxed);
    }
    if used > pool.most_used.load(Relaxed) {
        pool.most_used.store(used, Relaxed);
        pool.reserved_at_most.store(reserved, Relaxed);
    }
}

impl Tensors {
    pub fn new(region: &'static Region) -> Tensors {
        Tensors {
            region,
            blocks: Map::default(),
            paths: Map::default(),
            followed: [0; MAX_POOLS],
            unseen: [None; MAX_POOLS],
            live: 0,
            peak: 0,
        }
    }

    pub fn pool(&self, id: PoolId) -> &'static PoolSlot {
        &self.region.pools[usize::from(id)]
    }

    fn miss(&self) {
        self.region.header.missed.fetch_or(missed::TENSORS, Relaxed);
    }

    /// Takes a slot for a new pool, whose first figures are these. `source` is a call of its owner's.
    pub fn open_pool(&mut self, source: Source, device: u32, used: u64, reserved: u64) -> Option<PoolId> {
        let Ok(id) = PoolId::try_from(self.region.used_pools().len()) else {
            self.miss();
            return None;
        };
        let pool = self.pool(id);
        pool.site.store(source.site.pack(), Relaxed);
        pool.hook.store(source.hook.into(), Relaxed);
        pool.device.store(device, Relaxed);
        pool.floor.store(used, Relaxed);
        set_figures(pool, used, reserved);
        pool.is_live.store(1, Release);
        self.region.header.pools.store(u64::from(id) + 1, Release);
        Some(id)
    }

    fn path(&mut self, pool: PoolId, source: Source) -> Option<u16> {
        let key = mix(mix(0, source.site.pack()), u64::from(source.hook) << 8 | u64::from(pool));
        if let Some(path) = self.paths.get(&key) {
            return Some(*path);
        }
        // The last slots are kept for each pool's blocks with no line.
        let path = self.paths.len();
        if path >= MAX_PATHS - MAX_POOLS && source != Source::default() {
            self.miss();
            return self.path(pool, Source::default());
        }
        self.paths.try_reserve(1).ok()?;
        let slot = self.region.paths.get(path)?;
        slot.site.store(source.site.pack(), Relaxed);
        slot.hook.store(source.hook.into(), Relaxed);
        slot.pool.store(pool.into(), Relaxed);
        self.paths.insert(key, path as u16);
        self.region.header.paths.store(path as u64 + 1, Release);
        Some(path as u16)
    }

    fn new_block(&mut self, pool: PoolId, source: Source, bytes: u64, now: u64) -> Option<Block> {
        let made = now.saturating_sub(self.region.header.started.load(Relaxed)) / BLOCK_TIME_UNIT;
        let source = if source.site == Site::default() { Source::default() } else { source };
        Some(Block { bytes, made: made as u32, path: self.path(pool, source)? })
    }

    /// A path's slot, about to be changed. What it had at the latest peak is put aside first, so that a new peak
    /// costs no visit to every path.
    fn changing(&self, path: u16) -> &'static PathSlot {
        let slot = &self.region.paths[usize::from(path)];
        let peaks = self.region.header.peaks.load(Relaxed);
        if slot.changed_after_peak.load(Relaxed) != peaks {
            slot.bytes_at_peak.store(slot.bytes.load(Relaxed), Relaxed);
            slot.count_at_peak.store(slot.count.load(Relaxed), Relaxed);
            slot.changed_after_peak.store(peaks, Relaxed);
        }
        slot
    }

    fn add(&mut self, block: Block) {
        let slot = self.changing(block.path);
        slot.bytes.store(slot.bytes.load(Relaxed).wrapping_add(block.bytes), Relaxed);
        slot.count.store(slot.count.load(Relaxed) + 1, Relaxed);
        slot.times.store(slot.times.load(Relaxed) + u64::from(block.made), Relaxed);
        self.live = self.live.wrapping_add(block.bytes);
        if self.live > self.peak {
            self.peak = self.live;
            let peaks = &self.region.header.peaks;
            peaks.store(peaks.load(Relaxed) + 1, Relaxed);
        }
    }

    /// Returns the block's pool.
    fn subtract(&mut self, block: Block) -> PoolId {
        let slot = self.changing(block.path);
        let left = slot.bytes.load(Relaxed).wrapping_sub(block.bytes);
        slot.bytes.store(left, Relaxed);
        slot.count.store(slot.count.load(Relaxed) - 1, Relaxed);
        slot.times.store(slot.times.load(Relaxed) - u64::from(block.made), Relaxed);
        if left < slot.floor.load(Relaxed) {
            slot.floor.store(left, Relaxed);
        }
        self.live = self.live.wrapping_sub(block.bytes);
        slot.pool.load(Relaxed) as PoolId
    }

    /// A pool has handed a block out. If one is known at that address, it was taken back unseen.
    pub fn hand_out(&mut self, pool: PoolId, source: Source, address: u64, bytes: u64, now: u64) {
        if self.blocks.len() >= MOST_BLOCKS || self.blocks.try_reserve(1).is_err() {
            return self.miss();
        }
        let Some(block) = self.new_block(pool, source, bytes, now) else { return self.miss() };
        if let Some(stale) = self.blocks.insert(address, block) {
            self.forget(stale);
        }
        self.pool(pool).has_blocks.store(1, Relaxed);
        self.followed[usize::from(pool)] += bytes;
        self.add(block);
    }

    fn forget(&mut self, block: Block) -> PoolId {
        let pool = self.subtract(block);
        self.followed[usize::from(pool)] -= block.bytes;
        pool
    }

    /// A pool has taken a block back. Returns that pool and the block's size, if the block was followed.
    pub fn take_back(&mut self, address: u64) -> Option<(PoolId, u64)> {
        let block = self.blocks.remove(&address)?;
        Some((self.forget(block), block.bytes))
    }

    /// How many of a pool's `used` bytes are in no block that is followed, if that has changed.
    pub fn change_in_unseen(&self, pool: PoolId, used: u64) -> Option<u64> {
        let unseen = used.saturating_sub(self.followed[usize::from(pool)]);
        (unseen != self.unseen[usize::from(pool)].map_or(0, |block| block.bytes)).then_some(unseen)
    }

    /// Books those bytes as one block, so that a pool's lines always add up to what it has in use.
    pub fn set_unseen(&mut self, pool: PoolId, source: Source, bytes: u64, now: u64) {
        if let Some(old) = self.unseen[usize::from(pool)].take() {
            self.subtract(old);
        }
        if bytes > 0
            && let Some(block) = self.new_block(pool, source, bytes, now)
        {
            self.pool(pool).has_blocks.store(1, Relaxed);
            self.unseen[usize::from(pool)] = Some(block);
            self.add(block);
        }
    }
}
