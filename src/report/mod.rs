//! What was watched and what was found, in each format.

pub mod explain;
mod finding;
mod folded;
mod github;
mod json;
mod junit;
pub mod libraries;
pub mod memory;
mod pasted;
mod perfetto;
mod plain;
mod suppress;
mod tasks;
pub mod waits;

pub use finding::{finding_heading, finding_rows};
pub use plain::{finding as finding_text, status};
pub use suppress::Suppressions;

use crate::diagnose::{Finding, Job, Level};
use crate::event::{Missed, Watch};
use crate::text;
use crate::world::{Past, Process, World};
use std::collections::BTreeSet;
use suppress::Hidden;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Junit,
    /// Trace events for ui.perfetto.dev
    Perfetto,
    /// Peak memory, as folded stacks for a flame graph
    Folded,
    /// Annotations for a GitHub workflow
    Github,
}

/// Whether a run passes `--fail-on`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Fail,
    /// Nothing was found, but not everything was seen.
    Blind,
}

pub struct Report<'a> {
    world: &'a World,
    pasts: &'a [Past],
    findings: Vec<Finding>,
    /// One for each entry of the suppressions file.
    hidden: Vec<Hidden>,
    warnings: Vec<String>,
    fail_on: Option<Level>,
}

impl<'a> Report<'a> {
    pub fn new(job: &'a Job, suppressions: &Suppressions, fail_on: Option<Level>, warnings: Vec<String>) -> Report<'a> {
        let (findings, hidden) = suppressions.apply(job.findings.clone());
        Report { world: &job.world, pasts: &job.pasts, findings, hidden, warnings, fail_on }
    }

    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => plain::render(self),
            Format::Json => json::render(self),
            Format::Junit => junit::render(self),
            Format::Perfetto => perfetto::render(self),
            Format::Folded => folded::render(self),
            Format::Github => github::render(self),
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.fail_on {
            Some(level) if self.findings.iter().any(|finding| finding.level >= level) => Verdict::Fail,
            Some(_) if self.world.processes.values().any(|process| blind_spot(process).is_some()) => Verdict::Blind,
            _ => Verdict::Pass,
        }
    }

    /// Children that were still running when the program ended.
    fn survivors(&self) -> Vec<&Process> {
        let tree = self.world.tree();
        let roots = tree.iter().filter(|(depth, process)| *depth == 0 && process.ending.is_some());
        let ended: BTreeSet<u32> = roots.map(|(_, root)| root.pid.task()).collect();
        let running = tree.iter().map(|(_, process)| *process).filter(|process| process.ending.is_none());
        running.filter(|process| ended.contains(&process.pid.task())).collect()
    }
}

/// Why the absence of findings says nothing about a process that used CUDA.
pub fn blind_spot(process: &Process) -> Option<String> {
    if let Watch::Unhooked(reason) = &process.watch {
        return Some(format!("not watched: {reason}"));
    }
    let gaps = &process.gaps;
    let mut reasons = Vec::new();
    if gaps.lifecycle > 0 {
        reasons.push(format!("{} lifecycle events were overwritten before they were read", gaps.lifecycle));
    }
    if gaps.other > 0 {
        reasons.push(format!("{} events about resources and work were overwritten before they were read", gaps.other));
    }
    for missed in &process.missed {
        let reason = match missed {
            Missed::Memory => "the agent ran out of memory, so calls or their lines are missing",
            Missed::Threads => "the agent could keep no state for a thread, so its calls are missing",
            Missed::Sites => "the agent's table of frames is full, so later calls have no owner",
            Missed::PythonLines => continue,
        };
        reasons.push(reason.to_owned());
    }
    if reasons.is_empty() { None } else { Some(text::list(reasons)) }
}

/// Why a process's calls have no Python lines.
fn missing_lines(process: &Process) -> Option<&'static str> {
    let reason = "Python's lines could not be read, so owners are known only by their libraries. That takes a release build of CPython 3.10 to 3.15 that exports its symbols";
    process.missed.contains(&Missed::PythonLines).then_some(reason)
}
