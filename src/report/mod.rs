//! What was watched and what was found, as text, JSON or JUnit.

pub mod explain;
mod finding;
mod json;
mod junit;
mod plain;
mod suppress;

pub use finding::{finding_heading, finding_rows};
pub use plain::{references, status};
pub use suppress::Suppressions;

use crate::diagnose::{Analysis, Finding, Level};
use crate::event::Watch;
use crate::world::{Process, World};
use suppress::Hidden;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Junit,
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
    findings: Vec<Finding>,
    /// One for each entry of the suppressions file.
    hidden: Vec<Hidden>,
    warnings: Vec<String>,
    fail_on: Option<Level>,
}

impl<'a> Report<'a> {
    pub fn new(
        analysis: &'a Analysis,
        suppressions: &Suppressions,
        fail_on: Option<Level>,
        warnings: Vec<String>,
    ) -> Report<'a> {
        let (findings, hidden) = suppressions.apply(analysis.findings());
        Report { world: analysis.world(), findings, hidden, warnings, fail_on }
    }

    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Text => plain::render(self),
            Format::Json => json::render(self),
            Format::Junit => junit::render(self),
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
        let ended = tree.iter().any(|(depth, process)| *depth == 0 && process.ending.is_some());
        tree.into_iter().map(|(_, process)| process).filter(|process| ended && process.ending.is_none()).collect()
    }
}

/// Why the absence of findings says nothing about a process that used CUDA.
fn blind_spot(process: &Process) -> Option<String> {
    match &process.watch {
        Watch::Unhooked(reason) => Some(format!("not watched: {reason}")),
        _ if process.gaps.lifecycle > 0 => {
            Some(format!("{} lifecycle events were overwritten before they were read", process.gaps.lifecycle))
        }
        _ => None,
    }
}
