//! A process's `memory`, and the holders in an `out-of-memory` finding.

use super::call::{Site, line_basis};
use super::seconds;
use crate::diagnose::{self, Who};
use crate::event::{Name, Ordinal, Pid, Purpose};
use crate::report::memory::{doubt, moment};
use crate::report::pools;
use crate::world::pools::OwnersPool;
use crate::world::{self, Mark, Process, Sums, ledger};
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_SITES: usize = 1000;

#[derive(Serialize)]
pub struct Memory {
    moment: &'static str,
    peak: Peak,
    sites: Vec<Share>,
    driver_sites: Vec<Share>,
    pools: Vec<Pool>,
    tensors: Vec<Tensors>,
    pinned: BTreeMap<Name, u64>,
    devices: Vec<Device>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

impl Memory {
    pub fn of(process: &Process) -> Memory {
        let state = process.settled();
        let settled = &state.ledger;
        let mut devices = Vec::new();
        for (ordinal, sums) in &settled.devices {
            if let Some(ordinal) = ordinal {
                devices.push(Device::of(*ordinal, sums));
            }
        }
        Memory {
            moment: moment(process),
            peak: Peak::of(process),
            sites: Share::list(&settled.shares(|account| account.purpose.is_owned())),
            driver_sites: Share::list(&settled.shares(|account| account.purpose.is_inferred())),
            pools: state.owners_pools().iter().map(Pool::of).collect(),
            tensors: Tensors::list(&state.pools.tensors(), state.time),
            pinned: ledger::by_owner(&settled.shares(|account| account.purpose == Purpose::Pinned)),
            devices,
            reason: doubt(process),
        }
    }
}

#[derive(Serialize)]
struct Peak {
    bytes: u64,
    seconds: f64,
    basis: &'static str,
    owners: BTreeMap<Name, u64>,
    sites: Vec<Share>,
    pools: Vec<Pool>,
    tensors: Vec<Tensors>,
}

impl Peak {
    fn of(process: &Process) -> Peak {
        let shares = process.ledger.shares_at_peak();
        let state = process.settled();
        Peak {
            bytes: process.ledger.peak.bytes,
            seconds: seconds(process.ledger.peak.time),
            basis: process.basis(process.gaps.lost() == 0).word(),
            owners: ledger::by_owner(&shares),
            sites: Share::list(&shares),
            pools: state.owners_pools_at_peak().iter().map(Pool::of).collect(),
            tensors: Tensors::list(&state.pools.tensors_at_peak(), state.time),
        }
    }
}

/// The memory that one line holds.
#[derive(Serialize)]
struct Share {
    owner: Name,
    #[serde(flatten)]
    site: Site,
    place: String,
    line_basis: &'static str,
    bytes: u64,
    device: Option<Ordinal>,
    purpose: &'static str,
    pooled: bool,
}

impl Share {
    fn list(shares: &[world::Share]) -> Vec<Share> {
        shares.iter().take(MOST_SITES).map(Share::of).collect()
    }

    fn of(share: &world::Share) -> Share {
        let origin = &share.call.origin;
        Share {
            owner: origin.owner().clone(),
            site: Site::of(origin),
            place: origin.trail(),
            line_basis: line_basis(origin),
            bytes: share.bytes,
            device: share.device,
            purpose: share.purpose.word(),
            pooled: share.is_pooled(),
        }
    }
}

/// All of one owner's pools on one device.
#[derive(Serialize)]
struct Pool {
    owner: Name,
    device: Ordinal,
    reserved: u64,
    used: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Pool {
    fn of(pool: &OwnersPool) -> Pool {
        Pool {
            owner: pool.owner.clone(),
            device: pool.device,
            reserved: pool.reserved,
            used: pool.used.as_ref().ok().copied(),
            reason: pool.used.as_ref().err().map(pools::reason),
        }
    }
}

/// The live blocks that one line made.
#[derive(Serialize)]
struct Tensors {
    owner: Name,
    #[serde(flatten)]
    site: Site,
    place: String,
    line_basis: &'static str,
    bytes: u64,
    count: u64,
    device: Option<Ordinal>,
    age_seconds: Option<f64>,
}

impl Tensors {
    /// Their ages are those at the time `now`.
    fn list(lines: &[world::pools::Tensors], now: u64) -> Vec<Tensors> {
        lines.iter().take(MOST_SITES).map(|tensors| Tensors::of(tensors, now)).collect()
    }

    fn of(tensors: &world::pools::Tensors, now: u64) -> Tensors {
        let origin = &tensors.call.origin;
        Tensors {
            owner: origin.owner().clone(),
            site: Site::of(origin),
            place: pools::missing_place(origin).map_or_else(|| origin.trail(), str::to_owned),
            line_basis: line_basis(origin),
            bytes: tensors.blocks.bytes,
            count: tensors.blocks.count,
            device: tensors.device,
            age_seconds: tensors.made.map(|made| seconds(now.saturating_sub(made))),
        }
    }
}

/// How a process's memory on one device adds up. What is inferred from NVML is null if NVML gave no reading.
#[derive(Serialize)]
struct Device {
    device: Ordinal,
    total: Option<u64>,
    owners: u64,
    rounding: u64,
    /// There is a field for each purpose for which the driver takes memory, such as `contexts`.
    #[serde(flatten)]
    by_purpose: BTreeMap<&'static str, Option<u64>>,
    remainder: Option<u64>,
    nvml: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Name>,
}

impl Device {
    fn of(device: Ordinal, sums: &Sums) -> Device {
        let reading = sums.footprint.reading.clone().unwrap_or(Err("NVML was not read while it had a context".into()));
        let is_known = reading.is_ok();
        let mut by_purpose = BTreeMap::new();
        for purpose in Purpose::ALL.iter().filter(|purpose| purpose.is_inferred()) {
            by_purpose.insert(purpose.word(), is_known.then_some(sums.of(*purpose)));
        }
        Device {
            device,
            total: is_known.then_some(sums.total()),
            owners: sums.owned(),
            rounding: sums.rounding(),
            by_purpose,
            remainder: is_known.then_some(sums.footprint.remainder),
            nvml: reading.as_ref().ok().copied(),
            reason: reading.err(),
        }
    }
}

#[derive(Serialize)]
pub struct Shortage {
    requested: Option<u64>,
    capacity: Option<u64>,
    verdict: &'static str,
    own_limit: bool,
    holders: Vec<Holder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

impl Shortage {
    pub fn of(shortage: &diagnose::Shortage, failed: &Mark) -> Shortage {
        Shortage {
            requested: shortage.requested,
            capacity: shortage.capacity,
            verdict: shortage.verdict(failed).0.word(),
            own_limit: shortage.is_own_limit,
            holders: shortage.holders.iter().map(|holder| Holder::of(holder, failed)).collect(),
            reason: shortage.requested.is_none().then_some("the call states no size"),
        }
    }
}

#[derive(Default, Serialize)]
struct Holder {
    pid: Option<Pid>,
    owner: Option<Name>,
    name: String,
    bytes: u64,
    user: Option<Name>,
    command: Option<Name>,
    sites: Vec<Share>,
    used: Option<u64>,
    tensors: Vec<Tensors>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Holder {
    fn of(holder: &diagnose::Holder, failed: &Mark) -> Holder {
        let nobody = Holder {
            name: holder.name(failed.pid),
            bytes: holder.bytes,
            sites: Share::list(&holder.lines),
            used: holder.used(),
            tensors: Tensors::list(&holder.tensors, failed.time),
            reason: holder.pool.as_ref().and_then(|pool| pool.used.as_ref().err()).map(pools::reason),
            ..Holder::default()
        };
        match holder.who.clone() {
            Who::Owner(pid, owner) => Holder { pid: Some(pid), owner: Some(owner), ..nobody },
            Who::Process(pid, Some((user, command))) => {
                Holder { pid: Some(pid), user: Some(user), command: Some(command), ..nobody }
            }
            Who::Process(pid, None) | Who::RestOf(pid) => Holder { pid: Some(pid), ..nobody },
            Who::Unlisted | Who::Unseen => nobody,
        }
    }
}
