//! What a benchmark beside the program has measured, and what the program was doing meanwhile.

use super::Program;
use crate::event::{DeviceInfo, Name};
use crate::lab::Measurement;
use crate::ui::lab_link::BesideLink;
use crate::world::World;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// There are about ten rounds in a second, so the graph reaches back about two minutes.
const MOST_ROUNDS: usize = 1200;
/// The present latency is the median of this many rounds.
const RECENT_ROUNDS: usize = 9;
/// The program's calls are counted only now and then, so their rate is taken over this many microseconds.
const RATE_WINDOW: u64 = 1_000_000;

pub struct Round {
    /// It is on the clock of the program's events.
    pub time: u64,
    /// Microseconds for a launch and its sync.
    pub latency: f64,
    /// Microseconds for which the round stood still.
    pub stall: Option<u64>,
    /// The driver calls that the program's processes had made by then.
    calls: u64,
    pub calls_per_second: f64,
    /// NVML's percentage for the whole GPU.
    pub utilisation: Option<u32>,
}

pub struct Bench {
    /// Replies carry it, so that those of an earlier benchmark can be told apart.
    pub id: u64,
    pub device: DeviceInfo,
    pub rounds: VecDeque<Round>,
    /// It is the link to the worker while that runs, and afterwards the reason why it does not.
    pub worker: Result<BesideLink, String>,
}

fn utilisation(world: &World, uuid: &Name) -> Option<u32> {
    let sample = world.gpus.values().find(|sample| sample.uuid.as_ref() == Ok(uuid))?;
    sample.utilisation.clone().ok()
}

impl Bench {
    pub fn add(&mut self, time: u64, measured: Measurement, world: &World) {
        let time = time.max(self.rounds.back().map_or(0, |last| last.time));
        let mut calls = 0u64;
        for process in world.processes.values() {
            calls = calls.saturating_add(process.counts.calls);
        }
        let mut calls_per_second = 0.0;
        if let Some(earlier) = self.rounds.iter().rfind(|it| it.time + RATE_WINDOW <= time).or(self.rounds.front()) {
            let seconds = (time - earlier.time).max(RATE_WINDOW) as f64 / 1e6;
            calls_per_second = calls.saturating_sub(earlier.calls) as f64 / seconds;
        }
        self.rounds.push_back(Round {
            time,
            latency: measured.latency,
            stall: measured.stall,
            calls,
            calls_per_second,
            utilisation: self.device.uuid.as_ref().and_then(|uuid| utilisation(world, uuid)),
        });
        if self.rounds.len() > MOST_ROUNDS {
            self.rounds.pop_front();
        }
    }

    /// Returns the median latency of the last few rounds.
    pub fn present_latency(&self) -> Option<f64> {
        let mut recent: Vec<f64> = self.rounds.iter().rev().take(RECENT_ROUNDS).map(|round| round.latency).collect();
        recent.sort_by(f64::total_cmp);
        recent.get(recent.len() / 2).copied()
    }

    pub fn best_latency(&self) -> Option<f64> {
        self.rounds.iter().map(|round| round.latency).min_by(f64::total_cmp)
    }
}

impl Program {
    /// Returns the GPU on which the chosen process's contexts hold most, or else the one on which it last had one.
    pub fn main_device(&self) -> Option<&DeviceInfo> {
        let process = self.latest_process()?;
        let contexts = process.contexts.values().filter(|context| context.device.is_some());
        let main = contexts.max_by_key(|context| (context.is_alive(), context.holdings.bytes(), context.last_used))?;
        process.devices.get(&main.device?)
    }

    /// Learns when the clock of events started. An event can only be late, so the earliest estimate is the best.
    pub(super) fn set_clock(&mut self) {
        if let Some(start) = Instant::now().checked_sub(Duration::from_micros(self.latest().time)) {
            self.clock_start = self.clock_start.min(start);
        }
    }

    /// Takes the reply of the benchmark with this id.
    pub fn add_measurements(&mut self, id: u64, reply: Result<Vec<Measurement>, String>) {
        let has_ended = self.has_ended();
        let Some(bench) = &mut self.bench else { return };
        if bench.id != id || bench.worker.is_err() {
            return;
        }
        match reply {
            _ if has_ended => bench.worker = Err("the program has ended".to_owned()),
            Ok(measurements) => {
                let now = self.clock_start.elapsed().as_micros() as u64;
                for measured in measurements {
                    bench.add(now, measured, self.record.analysis.world());
                }
            }
            Err(reason) => bench.worker = Err(reason),
        }
    }
}
