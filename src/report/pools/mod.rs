//! The inside of pools, in words and as the pieces of a flame graph. The report and the screen show the same ones.

use super::memory::inferred_mark;
use crate::event::{Name, Ordinal, Origin};
use crate::text;
use crate::world::pools::{OwnersPool, Tensors, Unknown};
use crate::world::{Process, Share};

/// What stands in place of a line for blocks that have none.
const UNFOLLOWED: &str = "made before they could be followed";

/// Says why it is not known how much of a pool is in use.
pub fn reason(unknown: &Unknown) -> String {
    match unknown {
        Unknown::NeedsTensors => "this pool is only read with --tensors".to_owned(),
        Unknown::Stopped(reason) => format!("following it stopped: {reason}"),
        Unknown::Silent => "the pool reported nothing: it was idle, or its sort or version cannot be read".to_owned(),
    }
}

/// Returns text such as "1 GiB in use, 7 GiB cached", if that is known.
pub fn split(pool: &OwnersPool) -> Option<String> {
    let used = *pool.used.as_ref().ok()?;
    Some(format!("{} in use, {} cached", text::bytes(used), text::bytes(pool.cached()?)))
}

/// Returns what to say in place of a line, for tensors whose call has no stack.
pub fn missing_place(origin: &Origin) -> Option<&'static str> {
    origin.frames.is_empty().then_some(UNFOLLOWED)
}

/// Returns text such as "2 GiB in 3 tensors at a.py:8  x = ones(4)".
pub fn tensors_line(tensors: &Tensors) -> String {
    let origin = &tensors.call.origin;
    let amount = format!("{} in {}", text::bytes(tensors.blocks.bytes), text::count(tensors.blocks.count, "tensor"));
    match missing_place(origin) {
        Some(words) => format!("{amount} {words}"),
        None => super::memory::with_source(format!("{amount} at {}{}", origin.trail(), inferred_mark(origin)), origin),
    }
}

/// Some of an owner's memory. An owner's pieces add up to all that it has.
pub enum Piece {
    /// What a line took from the driver.
    Share(Share),
    Tensors(Tensors),
    /// What has no line, in or beside a pool whose lines are known.
    Rest {
        owner: Name,
        device: Ordinal,
        sort: Rest,
        bytes: u64,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    /// The pool counts it as in use, and no line has it.
    InUse,
    Cached,
    OutsidePool,
}

impl Rest {
    pub fn words(self) -> &'static str {
        match self {
            Rest::InUse => "other blocks in use",
            Rest::Cached => "cached",
            Rest::OutsidePool => "outside the pool",
        }
    }
}

impl Piece {
    pub fn owner(&self) -> &Name {
        match self {
            Piece::Share(share) => share.call.owner(),
            Piece::Tensors(tensors) => tensors.call.owner(),
            Piece::Rest { owner, .. } => owner,
        }
    }

    pub fn bytes(&self) -> u64 {
        match self {
            Piece::Share(share) => share.bytes,
            Piece::Tensors(tensors) => tensors.blocks.bytes,
            Piece::Rest { bytes, .. } => *bytes,
        }
    }
}

/// Divides the owners' memory as it is now. Where a pool's lines are known, they replace those that made it grow.
pub fn pieces(process: &Process) -> Vec<Piece> {
    let shares = process.ledger.shares(|account| account.purpose.is_owned());
    divide(process, shares, &process.owners_pools(), &process.pools.tensors(), Rest::OutsidePool)
}

/// The same at the peak. A pool may go on growing after its tensors' peak, so all that is left over counts as cache.
pub fn pieces_at_peak(process: &Process) -> Vec<Piece> {
    let state = process.settled();
    let shares = process.ledger.shares_at_peak();
    divide(state, shares, &state.owners_pools_at_peak(), &state.pools.tensors_at_peak(), Rest::Cached)
}

/// `beyond` is what an owner's memory counts as where it is more than its pool has reserved.
fn divide(
    process: &Process,
    mut shares: Vec<Share>,
    pools: &[OwnersPool],
    tensors: &[Tensors],
    beyond: Rest,
) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for pool in pools.iter().filter(|pool| process.pools.has_lines(&pool.owner, Some(pool.device))) {
        let Ok(used) = pool.used else { continue };
        let replaced = shares.extract_if(.., |share| pool.is_of(share.call.owner(), share.device));
        let held = replaced.fold(0u64, |sum, share| sum.saturating_add(share.bytes));
        let mut live = 0u64;
        for line in tensors.iter().filter(|line| pool.is_of(line.call.owner(), line.device)) {
            live = live.saturating_add(line.blocks.bytes);
            pieces.push(Piece::Tensors(line.clone()));
        }
        let used = used.max(live);
        let reserved = if beyond == Rest::Cached { pool.reserved.max(held) } else { pool.reserved }.max(used);
        let rests =
            [(Rest::InUse, used - live), (Rest::Cached, reserved - used), (beyond, held.saturating_sub(reserved))];
        for (sort, bytes) in rests {
            if bytes > 0 {
                pieces.push(Piece::Rest { owner: pool.owner.clone(), device: pool.device, sort, bytes });
            }
        }
    }
    pieces.extend(shares.into_iter().map(Piece::Share));
    pieces
}

#[cfg(test)]
pub mod tests;
