//! Each block of the frameworks' pools under `--races`, and the work that uses one after its pool has taken it back.

use super::Mark;
use super::races::Touch;
use crate::event::Handle;
use crate::event::order::{Access, Naming, Touched};
use std::collections::BTreeMap;
use std::sync::Arc;

const MOST_STALE: usize = 256;
/// Past this many graphs, the blocks that further ones name are not kept.
const MOST_GRAPHS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Block {
    pub address: u64,
    pub bytes: u64,
    pub made: Mark,
    /// A block that has been taken back stays as a tombstone, until its addresses are handed out again.
    pub freed: Option<Mark>,
    /// The graphs whose nodes named it while it was alive.
    graphs: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct StaleUse {
    pub block: Block,
    pub by: Touch,
    pub is_replay: bool,
    /// A graph's kernel has the block's address inside a larger argument, where it may only be left over.
    pub is_doubtful: bool,
    /// The line that has the memory now, if it has been handed out again.
    pub new_tenant: Option<Mark>,
}

#[derive(Clone, Debug, Default)]
pub struct Blocks {
    by_address: BTreeMap<u64, Block>,
    /// The ends of the ranges that were handed out or taken back during a capture, by their starts. They belong to a
    /// graph's private pool, which keeps them for its replays though they count as free.
    private: BTreeMap<u64, u64>,
    /// By graph, the blocks that it names and that have been taken back since.
    lost_by_graph: BTreeMap<u64, Vec<Block>>,
    /// One for each pair of a line that freed and a call path that used.
    pub stale: Vec<StaleUse>,
}

impl Block {
    fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }

    fn has(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }
}

/// Whether an access shows that the memory is really used. A word inside an argument may only be left over, unless the
/// kernel is another owner's, whose padding the pool's own tensors never passed through.
fn is_real_use(access: &Access, is_by_another_owner: bool) -> bool {
    access.writes || matches!(access.naming, Naming::Copied | Naming::Whole) || is_by_another_owner
}

impl Blocks {
    pub fn at(&self, address: u64) -> Option<&Block> {
        self.by_address.range(..=address).next_back().map(|(_, block)| block).filter(|block| block.has(address))
    }

    /// Drops every block that has any of these addresses.
    fn drop_blocks(&mut self, address: u64, bytes: u64) {
        let start = self.at(address).map_or(address, |block| block.address);
        self.by_address.extract_if(start..address.saturating_add(bytes), |_, _| true).for_each(drop);
    }

    /// The driver has given these addresses to new memory.
    pub(super) fn forget(&mut self, address: u64, bytes: u64) {
        self.drop_blocks(address, bytes);
    }

    fn is_private(&self, address: u64) -> bool {
        self.private.range(..=address).next_back().is_some_and(|(_, end)| address < *end)
    }

    fn make_private(&mut self, mut start: u64, mut end: u64) {
        while let Some((&other_start, &other_end)) = self.private.range(..=end).next_back()
            && other_end >= start
        {
            self.private.remove(&other_start);
            start = start.min(other_start);
            end = end.max(other_end);
        }
        self.private.insert(start, end);
    }

    pub(super) fn hand_out(&mut self, address: u64, bytes: u64, made: Mark, is_in_capture: bool) {
        self.drop_blocks(address, bytes);
        if is_in_capture {
            self.make_private(address, address.saturating_add(bytes));
        }
        self.by_address.insert(address, Block { address, bytes, made, freed: None, graphs: Vec::new() });
    }

    pub(super) fn take_back(&mut self, address: u64, freed: Mark, is_in_capture: bool) {
        let Some(block) = self.by_address.get_mut(&address) else { return };
        block.freed = Some(freed);
        let end = block.end();
        for graph in std::mem::take(&mut block.graphs) {
            if let Some(lost) = self.lost_by_graph.get_mut(&graph) {
                lost.push(block.clone());
            }
        }
        if is_in_capture {
            self.make_private(address, end);
        }
    }

    pub(super) fn name_in_graph(&mut self, graph: u64, addresses: &[u64]) {
        if self.lost_by_graph.remove(&graph).is_some() {
            for block in self.by_address.values_mut() {
                block.graphs.retain(|other| *other != graph);
            }
        }
        for address in addresses {
            if let Some((_, block)) = self.by_address.range_mut(..=address).next_back()
                && block.has(*address)
                && block.freed.is_none()
                && !block.graphs.contains(&graph)
                && self.lost_by_graph.len() < MOST_GRAPHS
            {
                block.graphs.push(graph);
                self.lost_by_graph.entry(graph).or_default();
            }
        }
    }

    /// Whether an address is only where another of the work's arguments ends, as an iterator's end is.
    fn is_end_of_another(&self, access: &Access, touched: &Touched) -> bool {
        let before = self.at(access.address.wrapping_sub(1)).filter(|block| block.freed.is_none());
        let is_named = |block: &Block| touched.accesses.iter().any(|other| block.has(other.address));
        !access.writes && access.naming != Naming::Copied && before.is_some_and(is_named)
    }

    /// The block that an access means if its pool has taken that back, and whether the use is doubtful.
    fn stale_block(&self, access: &Access, touched: &Touched, call: &Mark) -> Option<(&Block, bool)> {
        let lost = self.lost_by_graph.get(&touched.graph).into_iter().flatten().find(|block| block.has(access.address));
        let block = lost.or(self.at(access.address).filter(|block| block.freed.is_some()))?;
        if self.is_private(access.address) || self.is_end_of_another(access, touched) {
            return None;
        }
        // Whose kernel a graph's node has is not known.
        let is_by_another_owner = touched.graph == 0 && call.owner() != block.made.owner();
        if is_real_use(access, is_by_another_owner) {
            return Some((block, false));
        }
        // This is how a graph's matrix products name their weights.
        let was_a_tensor = lost.is_some() && access.naming == Naming::Embedded && access.address == block.address;
        was_a_tensor.then_some((block, true))
    }

    pub(super) fn look_for_stale(&mut self, touched: &Touched, call: &Mark) {
        for access in &touched.accesses {
            let Some((block, is_doubtful)) = self.stale_block(access, touched, call) else { continue };
            let freed_by = |block: &Block| block.freed.as_ref().map(|freed| Arc::as_ptr(&freed.origin));
            let is_known = self.stale.iter().any(|known| {
                let is_as_sure = is_doubtful || !known.is_doubtful;
                is_as_sure
                    && Arc::ptr_eq(&known.by.call.origin, &call.origin)
                    && freed_by(&known.block) == freed_by(block)
            });
            if is_known || self.stale.len() >= MOST_STALE {
                continue;
            }
            let stream = Some(Handle(touched.stream.handle));
            let by = Touch { call: call.clone(), stream, kernel: touched.kernel.clone(), access: *access };
            let new_tenant = self.at(access.address).filter(|now| now.freed.is_none()).map(|now| now.made.clone());
            let is_replay = touched.graph != 0;
            self.stale.push(StaleUse { block: block.clone(), by, is_replay, is_doubtful, new_tenant });
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.by_address.len() + self.lost_by_graph.len() + 4 * self.stale.len()
    }
}
