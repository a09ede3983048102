//! Watching real processes: starting or attaching to them, and turning what their agents write into events.
//!
//! Three threads share the work. The scout finds processes, the pump empties their rings, and the
//! decoder resolves symbols, which is slow and so must not hold up the pump.

pub mod attach;
mod decode;
#[cfg(all(has_agent, any(test, fuzzing)))]
pub mod fuzz;
pub mod install;
pub mod launch;
mod ops;
pub mod output;
pub mod procfs;
mod pump;
mod region;
mod scout;
pub mod signals;
mod tap;

use crate::event::{Event, Pid};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

/// Batches of up to 1024 records that may wait for the decoder: at most 64 MiB.
const BACKLOG: usize = 512;

/// Takes each batch of events. It also gets an empty one now and then, to flush by.
pub type Sink = Box<dyn FnMut(Vec<Event>) + Send>;

pub struct Capture {
    orders: Sender<pump::Order>,
    pump: JoinHandle<()>,
    decoder: JoinHandle<()>,
}

/// Adds events from elsewhere to a capture's stream, in the right place.
#[derive(Clone)]
pub struct Inlet(Sender<pump::Order>);

impl Inlet {
    /// Returns false once the capture has ended.
    pub fn send(&self, what: crate::event::What) -> bool {
        self.0.send(pump::Order::Event(Pid(0), what)).is_ok()
    }
}

impl Capture {
    fn start(source: pump::Source, sink: Sink) -> Capture {
        let ((orders, inbox), (raw, backlog)) = (mpsc::channel(), mpsc::sync_channel(BACKLOG));
        let pump = std::thread::spawn(move || pump::run(source, &inbox, raw));
        let decoder = std::thread::spawn(move || decode::run(&backlog, sink));
        Capture { orders, pump, decoder }
    }

    pub fn inlet(&self) -> Inlet {
        Inlet(self.orders.clone())
    }

    /// Whether the process that was started or attached to has ended.
    pub fn has_ended(&self) -> bool {
        self.pump.is_finished()
    }

    /// Stops reading now. The processes run on.
    pub fn stop(&self) {
        let _ = self.orders.send(pump::Order::Stop);
    }

    /// Waits until the capture has ended and the sink has had every event.
    pub fn wait(self) -> anyhow::Result<()> {
        let (pump, decoder) = (self.pump.join(), self.decoder.join());
        pump.and(decoder).map_err(|_| anyhow::anyhow!("ctxtop failed while watching. Please report this as a bug"))
    }
}

/// Nanoseconds on the clock that agents use.
fn now() -> u64 {
    nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)
        .map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
