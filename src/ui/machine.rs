//! This machine's GPUs and who uses them, for the home page.

use super::message::{Descriptions, Message};
use crate::capture::procfs::{self, Description};
use crate::event::{GpuSample, Name, Pid, Reading};
use crate::monitor;
use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

/// NVML is read once a second, so this is two minutes.
pub const SAMPLES: usize = 120;

#[derive(Default)]
pub struct Machine {
    /// Each device's samples, oldest first.
    pub samples: BTreeMap<u32, VecDeque<GpuSample>>,
    /// Why there are none.
    pub no_gpus: Option<Name>,
    /// The processes that NVML lists on each device, as far as they can be seen.
    listed: BTreeMap<u32, Descriptions>,
    pub driver_users: Descriptions,
}

fn describe(pids: impl IntoIterator<Item = Pid>) -> Descriptions {
    pids.into_iter().filter_map(|pid| Some((pid, procfs::describe(pid)?))).collect()
}

/// Reading `/proc` can block, so that too is done on the thread that reads NVML.
pub(super) fn watch_gpus(sender: SyncSender<Message>) {
    monitor::watch(move |sample| {
        let listed = sample.iter().flat_map(|sample| sample.processes.iter().flatten());
        let descriptions = describe(listed.map(|process| process.pid));
        sender.send(Message::Gpu(sample, descriptions)).is_ok()
    });
}

/// Reading every process's mappings can be slow, so it rests in proportion.
pub(super) fn watch_driver_users(sender: SyncSender<Message>) {
    std::thread::spawn(move || {
        loop {
            let began = Instant::now();
            let users = describe(procfs::driver_users());
            let cost = began.elapsed();
            if sender.send(Message::DriverUsers(users)).is_err() {
                return;
            }
            std::thread::sleep((cost * 1000).clamp(Duration::from_secs(2), Duration::from_secs(60)));
        }
    });
}

impl Machine {
    pub fn add(&mut self, sample: GpuSample, descriptions: Descriptions) {
        self.listed.insert(sample.index, descriptions);
        let samples = self.samples.entry(sample.index).or_default();
        samples.push_back(sample);
        samples.drain(..samples.len().saturating_sub(SAMPLES));
    }

    pub fn latest(&self) -> impl Iterator<Item = &GpuSample> {
        self.samples.values().filter_map(VecDeque::back)
    }

    pub fn description(&self, pid: Pid) -> Option<&Description> {
        self.listed.values().chain([&self.driver_users]).find_map(|descriptions| descriptions.get(&pid))
    }

    /// Returns every process but ctxtop's own, with what NVML says that it has on each GPU.
    pub fn processes(&self) -> BTreeMap<Pid, Vec<(u32, Reading<u64>)>> {
        let mut processes: BTreeMap<Pid, Vec<_>> = self.driver_users.keys().map(|pid| (*pid, Vec::new())).collect();
        for sample in self.latest() {
            for process in sample.processes.iter().flatten() {
                processes.entry(process.pid).or_default().push((sample.index, process.bytes.clone()));
            }
        }
        processes.retain(|pid, _| self.description(*pid).is_none_or(|found| !found.is_ours));
        processes
    }
}
