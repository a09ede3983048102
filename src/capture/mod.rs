//! Watching real processes: starting or attaching to them, and turning what their agents write into events.
//!
//! Discovery finds processes, and the poller empties their rings and samples their waits. What is slow must not hold
//! it up, and has a thread of its own: the decoder, which resolves symbols, NVML, and looking from outside.

mod answering;
pub mod attach;
mod decode;
mod discovery;
#[cfg(all(has_agent, any(test, fuzzing)))]
pub mod fuzz;
mod inherited;
pub mod install;
pub mod launch;
mod libraries;
mod listener;
mod meter;
pub mod old_nvml;
pub mod output;
mod outside;
mod poller;
pub mod procfs;
mod reader;
mod region;
mod sampler;
#[cfg(target_os = "linux")]
pub mod signals;

pub use answering::Answerer;
pub use meter::Nvml;

use crate::event::{Event, Pid};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

/// Batches of up to 1024 records that may wait for the decoder: at most 64 MiB.
const BACKLOG: usize = 512;

/// Takes each batch of events. It also gets an empty one now and then, to flush by.
pub type Sink = Box<dyn FnMut(Vec<Event>) + Send>;

pub struct Capture {
    requests: Sender<poller::Request>,
    poller: JoinHandle<()>,
    decoder: JoinHandle<()>,
}

/// Adds events from elsewhere to a capture's stream, in the right place.
#[derive(Clone)]
pub struct Inlet(Sender<poller::Request>);

impl Inlet {
    /// Returns false once the capture has ended.
    pub fn send(&self, what: crate::event::What) -> bool {
        self.0.send(poller::Request::Event(Pid::new(0), what)).is_ok()
    }
}

impl Capture {
    /// Events are timed from `start`, on the agents' clock.
    fn start(source: poller::Source, start: u64, nvml: Nvml, sink: Sink) -> Capture {
        let (requests, inbox) = mpsc::channel();
        let (raw, backlog) = mpsc::sync_channel(BACKLOG);
        let poller = std::thread::spawn(move || poller::run(source, nvml, &inbox, raw));
        let decoder = std::thread::spawn(move || decode::run(&backlog, start, sink));
        Capture { requests, poller, decoder }
    }

    pub fn inlet(&self) -> Inlet {
        Inlet(self.requests.clone())
    }

    pub fn answerer(&self) -> Answerer {
        Answerer(self.requests.clone())
    }

    /// Whether the process that was started or attached to has ended.
    pub fn has_ended(&self) -> bool {
        self.poller.is_finished()
    }

    /// Stops reading now. The processes run on.
    pub fn stop(&self) {
        let _ = self.requests.send(poller::Request::Stop);
    }

    /// Waits until the capture has ended and the sink has had every event.
    pub fn wait(self) -> anyhow::Result<()> {
        let poller = self.poller.join();
        let decoder = self.decoder.join();
        poller.and(decoder).map_err(|_| anyhow::anyhow!("ctxtop failed while watching. Please report this as a bug"))
    }
}

/// Nanoseconds on the clock that agents use.
fn now() -> u64 {
    nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)
        .map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
