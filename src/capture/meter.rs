//! Asks NVML what a process takes, just after the calls in which the driver may have taken memory for itself.
//!
//! NVML can block for seconds, so it has a thread of its own, and the poller waits only briefly for an answer.

use super::procfs;
use super::reader::{Raw, Reader};
use crate::event::{GpuSample, Pid, Reading, What};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(5);
/// The holders at the moment of a failure are worth a longer wait, but not at each of many failures.
const FAILURE_PATIENCE: Duration = Duration::from_millis(500);
const FAILURE_INTERVAL: Duration = Duration::from_millis(200);
/// Between readings: while they show changes, while they do not, and while no call gives a reason for one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// The two questions that are put to NVML.
#[derive(Clone, Copy)]
pub struct Nvml {
    /// What a process takes on the device with this UUID.
    pub bytes_of: fn(Pid, &str) -> Reading<u64>,
    pub sample_all: fn(Duration) -> Vec<GpuSample>,
}

type Job = Box<dyn FnOnce() + Send>;

pub struct Meter {
    nvml: Nvml,
    jobs: Sender<Job>,
    /// Ends when the job that was last given up on does.
    late: Option<Receiver<()>>,
    last_failure: Option<Instant>,
}

/// When one process is to be read next.
pub struct Schedule {
    /// Whether a call has given a reason since the last reading.
    is_wanted: bool,
    asked: Instant,
    pause: Duration,
    last: Vec<(u32, Reading<u64>)>,
}

impl Default for Schedule {
    fn default() -> Schedule {
        Schedule { is_wanted: true, asked: Instant::now(), pause: SHORTEST_PAUSE, last: Vec::new() }
    }
}

impl Meter {
    pub fn new(nvml: Nvml) -> Meter {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::spawn(move || {
            for job in queue {
                job();
            }
        });
        Meter { nvml, jobs, late: None, last_failure: None }
    }

    /// None if NVML does not answer in time, or is still busy with an earlier question.
    fn ask<T: Send + 'static>(
        &mut self,
        patience: Duration,
        question: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        if let Some(late) = &self.late
            && late.recv_timeout(patience.saturating_sub(PATIENCE)) == Err(mpsc::RecvTimeoutError::Timeout)
        {
            return None;
        }
        let (sender, answer) = mpsc::channel();
        let (running, finished) = mpsc::channel();
        let job = move || {
            let _ = sender.send(question());
            drop(running);
        };
        self.jobs.send(Box::new(job)).ok()?;
        let answer = answer.recv_timeout(patience).ok();
        self.late = if answer.is_none() { Some(finished) } else { None };
        answer
    }

    /// Starts NVML, so that it is ready when a process has made its context.
    pub fn warm_up(&mut self) {
        let bytes_of = self.nvml.bytes_of;
        self.ask(Duration::ZERO, move || bytes_of(Pid::new(0), ""));
    }

    /// Adds readings to the records that were just drained, if some are due and none can be of a call half made.
    pub fn read(&mut self, pid: Pid, reader: &Reader, schedule: &mut Schedule, raw: &mut Vec<Raw>) {
        schedule.is_wanted |= reader.may_cost(raw);
        let interval = if schedule.is_wanted { schedule.pause } else { IDLE_PAUSE };
        if schedule.asked.elapsed() < interval || !reader.is_settled() {
            return;
        }
        let devices = reader.devices_in_use();
        let bytes_of = self.nvml.bytes_of;
        let question = move || devices.iter().map(|(device, uuid)| (*device, bytes_of(pid, uuid))).collect::<Vec<_>>();
        let Some(readings) = self.ask(PATIENCE, question) else { return };
        if !reader.is_settled() {
            return;
        }
        let has_changed = readings != schedule.last;
        if has_changed || schedule.is_wanted && readings.iter().any(|(_, bytes)| bytes.is_ok()) {
            raw.extend(readings.iter().cloned().map(|(device, bytes)| Raw::Footprint(device, bytes)));
        }
        let pause = if has_changed { SHORTEST_PAUSE } else { (2 * schedule.pause).min(LONGEST_PAUSE) };
        *schedule = Schedule { is_wanted: false, asked: Instant::now(), pause, last: readings };
    }

    /// Every GPU and who is on it, for a process that has just run out of memory.
    pub fn holders(&mut self) -> Vec<(Pid, What)> {
        if self.last_failure.is_some_and(|last| last.elapsed() < FAILURE_INTERVAL) {
            return Vec::new();
        }
        let sample_all = self.nvml.sample_all;
        let events = self.ask(FAILURE_PATIENCE, move || {
            let mut events = Vec::new();
            for sample in sample_all(FAILURE_PATIENCE / 2) {
                for process in sample.processes.iter().flatten() {
                    // A trace has no arguments, and least of all other people's.
                    if let Some(found) = procfs::describe(process.pid)
                        && let Some(command) = procfs::short_name(process.pid)
                    {
                        events.push((process.pid, What::Neighbour { user: found.user.into(), command }));
                    }
                }
                events.push((Pid::new(0), What::Gpu(Box::new(sample))));
            }
            events
        });
        self.last_failure = Some(Instant::now());
        events.unwrap_or_default()
    }
}
