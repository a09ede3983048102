//! Who held a GPU's memory at the moment when a call found too little of it.

use crate::event::{GpuSample, Name, Ordinal, Pid};
use crate::text;
use crate::world::{Process, Share, World, ledger};

const MOST_HOLDERS: usize = 32;
const LINES_EACH: usize = 3;
/// What a call that states no size, such as making a context, is taken to need at most.
const UNSTATED: u64 = 1 << 30;
/// Processes are read in turn, so one whose end came this many microseconds earlier may have outlived the failure.
const JUST_ENDED: u64 = 600_000;
/// Memory that nobody was seen to hold is mentioned only above one part in this many of the GPU.
const UNSEEN_PARTS: u64 = 20;

#[derive(Clone, Debug)]
pub struct Shortage {
    pub requested: Option<u64>,
    pub capacity: Option<u64>,
    /// Largest first.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub who: Who,
    pub bytes: u64,
    /// An owner's largest.
    pub lines: Vec<Share>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Who {
    Owner(Pid, Name),
    /// One that is not watched, with its user and its command if they could be read.
    Process(Pid, Option<(Name, Name)>),
    /// What a watched process has that no owner is known for: from before an attach, or the driver's own.
    RestOf(Pid),
    /// What NVML counts for the GPU without saying whose it is.
    Unlisted,
    /// What must have been taken for the call to fail, beyond all that was seen.
    Unseen,
}

impl Holder {
    /// `pid` is the process that is being talked about.
    pub fn name(&self, pid: Pid) -> String {
        match &self.who {
            Who::Owner(own, owner) if *own == pid => owner.to_string(),
            Who::Owner(other, owner) => format!("{owner} in pid {other}"),
            Who::Process(other, Some((user, command))) => format!("pid {other} ({command}, of user {user})"),
            Who::Process(other, None) => format!("pid {other} (not visible here)"),
            Who::RestOf(other) => format!("the rest of pid {other}"),
            Who::Unlisted => "other processes and contexts".to_owned(),
            Who::Unseen => "something unseen".to_owned(),
        }
    }

    pub fn describe(&self, pid: Pid) -> String {
        let remark = match self.who {
            Who::Unlisted => ", which NVML does not tell apart here",
            Who::Unseen => " at least: a process that NVML missed, or a limit",
            _ => "",
        };
        format!("{}  {}{remark}", self.name(pid), text::bytes(self.bytes))
    }
}

/// Adds a watched process's holders on a device, and returns their sum.
fn add_watched(holders: &mut Vec<Holder>, process: &Process, device: Ordinal) -> u64 {
    let shares = process.ledger.shares(|account| account.device == Some(device) && account.purpose.is_in_nvml());
    let mut sum = 0u64;
    for (owner, bytes) in ledger::by_owner(&shares) {
        let lines = shares.iter().filter(|share| *share.call.owner() == owner).take(LINES_EACH).cloned().collect();
        holders.push(Holder { who: Who::Owner(process.pid, owner), bytes, lines });
        sum = sum.saturating_add(bytes);
    }
    let total = process.ledger.on(device).map_or(0, |sums| sums.total()).max(sum);
    holders.push(Holder { who: Who::RestOf(process.pid), bytes: total - sum, lines: Vec::new() });
    total
}

/// Returns the process's own number for the GPU with this UUID.
fn ordinal_of(process: &Process, uuid: &Name) -> Option<Ordinal> {
    process.devices.iter().find(|(_, info)| info.uuid.as_ref() == Some(uuid)).map(|(ordinal, _)| *ordinal)
}

/// Where NVML's pids are a host's, its list has the watched processes too, under other numbers.
fn add_unwatched(holders: &mut Vec<Holder>, world: &World, sample: &GpuSample, watched: &[Pid], mut counted: u64) {
    let listed = sample.processes.as_deref().unwrap_or_default();
    let has_our_pids =
        listed.iter().any(|process| watched.contains(&process.pid) || world.neighbours.contains_key(&process.pid));
    for process in listed.iter().filter(|process| has_our_pids && !watched.contains(&process.pid)) {
        let Ok(bytes) = process.bytes else { continue };
        let who = Who::Process(process.pid, world.neighbours.get(&process.pid).cloned());
        holders.push(Holder { who, bytes, lines: Vec::new() });
        counted = counted.saturating_add(bytes);
    }
    let is_whole = has_our_pids && listed.iter().all(|process| process.bytes.is_ok());
    if !is_whole && let Ok(memory) = &sample.memory {
        holders.push(Holder { who: Who::Unlisted, bytes: memory.used.saturating_sub(counted), lines: Vec::new() });
    }
}

/// Returns how much more than these holders had must have been taken, if that is a real part of the GPU.
fn unseen(holders: &[Holder], requested: Option<u64>, capacity: Option<u64>) -> Option<u64> {
    let capacity = capacity?;
    let seen = holders.iter().fold(requested.unwrap_or(UNSTATED), |sum, holder| sum.saturating_add(holder.bytes));
    let left = capacity.saturating_sub(seen);
    (left > capacity / UNSEEN_PARTS).then_some(left)
}

impl Shortage {
    pub fn of(world: &World, process: &Process, device: Option<Ordinal>, requested: Option<u64>) -> Shortage {
        let mut shortage = Shortage { requested, capacity: None, holders: Vec::new() };
        let Some(device) = device else { return shortage };
        let info = process.devices.get(&device);
        shortage.capacity = info.and_then(|info| info.bytes);
        let holders = &mut shortage.holders;
        let mut counted = add_watched(holders, process, device);
        let mut watched = vec![process.pid];
        let mut just_ended = Vec::new();
        for other in world.processes.values() {
            if other.pid == process.pid || other.pid.task() != process.pid.task() {
                continue;
            }
            let Some(ordinal) = info.and_then(|info| ordinal_of(other, info.uuid.as_ref()?)) else { continue };
            if other.ending.is_none() {
                counted = counted.saturating_add(add_watched(holders, other, ordinal));
                watched.push(other.pid);
            } else if world.time.saturating_sub(other.time) < JUST_ENDED {
                just_ended.push((other.settled(), ordinal));
            }
        }
        if let Some(sample) = world.sample_of(process, device) {
            add_unwatched(holders, world, sample, &watched, counted);
        }
        while unseen(holders, requested, shortage.capacity).is_some()
            && let Some((other, ordinal)) = just_ended.pop()
        {
            holders.retain(|holder| !matches!(holder.who, Who::Process(pid, _) if pid == other.pid));
            add_watched(holders, other, ordinal);
        }
        if let Some(bytes) = unseen(holders, requested, shortage.capacity) {
            holders.push(Holder { who: Who::Unseen, bytes, lines: Vec::new() });
        }
        holders.retain(|holder| holder.bytes > 0);
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.bytes));
        holders.truncate(MOST_HOLDERS);
        shortage
    }

    /// Whether not even an empty GPU would have done.
    pub fn is_hopeless(&self) -> bool {
        matches!((self.requested, self.capacity), (Some(requested), Some(capacity)) if requested > capacity)
    }
}
