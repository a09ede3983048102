//! The processes of one job, grouped by where they stand, so that the odd one stands out.

use super::{STUCK, Wait};
use crate::event::{Pid, Tid};
use crate::world::{Mark, Process, World};
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub enum Standing<'a> {
    /// In the driver. Of several waits, this is the main thread's or else the oldest.
    Waiting(&'a Wait),
    /// With its main thread's line, if that was read.
    Outside(Option<&'a Mark>),
    Ended,
}

pub struct RankGroup<'a> {
    pub standing: Standing<'a>,
    pub members: Vec<&'a Process>,
}

impl Standing<'_> {
    fn is_like(self, other: Standing<'_>) -> bool {
        match (self, other) {
            (Standing::Waiting(a), Standing::Waiting(b)) => a.call.origin.same_place(&b.call.origin),
            (Standing::Outside(Some(a)), Standing::Outside(Some(b))) => a.origin.same_place(&b.origin),
            (Standing::Outside(None), Standing::Outside(None)) | (Standing::Ended, Standing::Ended) => true,
            _ => false,
        }
    }
}

fn main_wait(process: &Process) -> Option<&Wait> {
    let waits = process.when_stuck().waits.current.values();
    waits.min_by_key(|wait| (wait.call.tid.0 != process.pid.0, wait.since)).map(AsRef::as_ref)
}

impl World {
    /// The moment up to which a process's waits have lasted.
    pub fn time_of(&self, process: &Process) -> u64 {
        if process.ending.is_some() { process.when_stuck().time } else { self.time }
    }

    /// When the oldest long wait that is still going on began, or 0 if that was before the attach.
    pub fn stuck_since(&self) -> Option<u64> {
        let is_stuck = |process: &Process, wait: &Wait| wait.is_older || wait.length(self.time_of(process)) >= STUCK;
        let stuck = self.processes.values().filter_map(|process| main_wait(process).filter(|it| is_stuck(process, it)));
        stuck.map(|wait| if wait.is_older { 0 } else { wait.since }).min()
    }

    /// The processes that have started a rank other than their own.
    pub fn launchers(&self) -> BTreeSet<Pid> {
        let mut launchers = BTreeSet::new();
        for process in self.processes.values() {
            if let Some(parent) = process.parent.and_then(|pid| self.process(pid))
                && parent.job.rank != process.job.rank
            {
                launchers.insert(parent.pid);
            }
        }
        launchers
    }

    /// One process for each rank or, with no launcher's numbers, the watched siblings of one that waits.
    fn job(&self) -> Vec<&Process> {
        let mut ranked: Vec<&Process> = self.tree().into_iter().map(|(_, process)| process).collect();
        ranked.retain(|process| process.job.rank.is_some());
        // A launcher that another has started has a number too.
        let launchers = self.launchers();
        ranked.retain(|process| process.is_watched() || !launchers.contains(&process.pid));
        // A rank's shell and its workers inherit its number.
        ranked.sort_by_key(|process| {
            (process.job.rank, main_wait(process).is_none(), !process.is_watched(), process.waits.python.is_empty())
        });
        ranked.dedup_by_key(|process| process.job.rank);
        if ranked.len() > 1 {
            return ranked;
        }
        let all = || self.processes.values().map(AsRef::as_ref);
        let parent = all().find(|process| main_wait(process).is_some()).and_then(|process| process.parent);
        all().filter(|process| process.is_watched() && process.parent == parent).collect()
    }

    /// The smallest group comes first. It is empty unless one of several processes is stuck in the driver.
    pub fn ranks(&self) -> Vec<RankGroup<'_>> {
        let Some(since) = self.stuck_since() else { return Vec::new() };
        let job = self.job();
        if job.len() < 2 {
            return Vec::new();
        }
        let mut groups: Vec<RankGroup<'_>> = Vec::new();
        for process in job {
            let place = process.place_outside(Tid(process.pid.0), since);
            let standing = match main_wait(process) {
                Some(wait) => Standing::Waiting(wait),
                None if place.is_none() && process.ending.is_some() && process.time < since.saturating_add(STUCK) => {
                    Standing::Ended
                }
                None => Standing::Outside(place),
            };
            match groups.iter_mut().find(|group| group.standing.is_like(standing)) {
                Some(group) => group.members.push(process),
                None => groups.push(RankGroup { standing, members: vec![process] }),
            }
        }
        groups.sort_by_key(|group| (group.members.len(), !matches!(group.standing, Standing::Waiting(_))));
        groups
    }
}
