//! All that the screen keeps of a stream of events.

use super::timeline::Timeline;
use super::trend::Trend;
use crate::diagnose::Analysis;
use crate::event::{Event, Name, Pid, What};
use crate::ui::palette::Palette;
use std::collections::BTreeMap;

/// An event's place in the stream, and its time.
#[derive(Clone, Copy)]
pub struct When {
    pub index: u64,
    pub time: u64,
}

/// What the present world no longer says about a process.
#[derive(Default)]
pub struct Life {
    pub memory: Trend,
    /// When its exit began or, if it was killed, when it ended.
    pub exit: Option<When>,
    pub end: Option<When>,
}

pub struct Record {
    pub(in crate::ui) analysis: Analysis,
    pub(in crate::ui) timeline: Timeline,
    pub(in crate::ui) lives: BTreeMap<Pid, Life>,
    pub(in crate::ui) palette: Palette,
    /// Why NVML gave no samples.
    pub(in crate::ui) no_gpus: Option<Name>,
}

impl Record {
    /// `budget` is the memory for the past, in bytes.
    pub fn new(budget: usize) -> Record {
        Record {
            analysis: Analysis::new(budget),
            timeline: Timeline::default(),
            lives: BTreeMap::new(),
            palette: Palette::default(),
            no_gpus: None,
        }
    }

    pub fn push(&mut self, event: &Event) {
        let world = self.analysis.world();
        let when = When { index: world.events, time: world.time.max(event.time) };
        if let (Some(life), Some(process)) = (self.lives.get_mut(&event.pid), world.process(event.pid)) {
            life.memory.before(process, when.time, &event.what);
            match event.what {
                What::ExitBegan | What::DriverShutDown => _ = life.exit.get_or_insert(when),
                What::Ended(_) => (life.exit, life.end) = (life.exit.or(Some(when)), Some(when)),
                _ => {}
            }
        }
        self.analysis.push(event);
        let world = self.analysis.world();
        match &event.what {
            What::Process { .. } => {
                self.lives.insert(event.pid, Life::default());
                if self.lives.len() > 2 * world.processes.len() {
                    self.lives.retain(|pid, _| world.processes.contains_key(pid));
                }
            }
            What::Gpu(_) => {
                for (pid, life) in &mut self.lives {
                    if let Some(process) = world.process(*pid) {
                        life.memory.measure(world, process);
                    }
                }
            }
            What::NoGpus(reason) => self.no_gpus = Some(reason.clone()),
            _ => {}
        }
        self.timeline.push(world, event, &mut self.palette);
    }
}
