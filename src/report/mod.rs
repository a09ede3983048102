//! What was watched and what was found, in each format.

mod conclusion;
pub mod explain;
mod finding;
mod folded;
mod github;
mod json;
mod junit;
pub mod libraries;
pub mod memory;
pub mod overruled;
mod pasted;
mod perfetto;
mod phrase;
mod plain;
pub mod pools;
pub mod races;
mod schema;
mod suppress;
mod tasks;
mod unseen;
pub mod waits;

pub use conclusion::Conclusion;
pub use finding::{RowKind, finding_heading, finding_rows, whole_pool};
pub use overruled::Overrules;
pub use phrase::Phrase;
pub use plain::{finding as finding_text, status};
pub use suppress::Suppressions;
pub use unseen::blind_spot;

use crate::diagnose::{Finding, Job, Level};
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

/// What is known about the recording itself.
#[derive(Default)]
pub struct Remarks {
    /// The parts of traces that could not be read, in which a fault may lie.
    pub unread: Vec<String>,
    pub others: Vec<String>,
    /// The arguments of `--overrule` that named no fault.
    pub unmatched: Vec<String>,
}

pub struct Report<'a> {
    world: &'a World,
    pasts: &'a [Past],
    findings: Vec<Finding>,
    /// One for each entry of the suppressions file.
    hidden: Vec<Hidden>,
    warnings: Vec<String>,
    /// A fault may have been missed.
    is_blind: bool,
    fail_on: Option<Level>,
}

impl<'a> Report<'a> {
    pub fn new(job: &'a Job, suppressions: &Suppressions, fail_on: Option<Level>, remarks: Remarks) -> Report<'a> {
        let (findings, hidden) = suppressions.apply(&job.findings);
        let is_blind = !remarks.unread.is_empty() || unseen::is_blind(&job.world, &job.findings, &findings);
        let mut warnings = remarks.unread;
        warnings.extend(unseen::blind_spots_of_run(&job.world, &job.findings));
        warnings.extend(unseen::omissions(&job.world, &job.findings));
        warnings.extend(remarks.others);
        for pattern in remarks.unmatched {
            warnings.push(format!("--overrule `{pattern}` matched nothing that can be overruled."));
        }
        Report { world: &job.world, pasts: &job.pasts, findings, hidden, warnings, is_blind, fail_on }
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
            Some(_) if self.is_blind => Verdict::Blind,
            _ => Verdict::Pass,
        }
    }

    fn conclusion(&self) -> Conclusion<'_> {
        let has_hidden = self.hidden.iter().any(|entry| !entry.findings.is_empty());
        match Conclusion::of(self.world, &self.findings, self.is_blind) {
            Conclusion::Clean if has_hidden => Conclusion::OnlySuppressed,
            conclusion => conclusion,
        }
    }

    /// Returns children that were still running when the program ended.
    fn survivors(&self) -> Vec<&Process> {
        let tree = self.world.tree();
        let roots = tree.iter().filter(|(depth, process)| *depth == 0 && process.ending.is_some());
        let ended: BTreeSet<u32> = roots.map(|(_, root)| root.pid.task()).collect();
        let running = tree.iter().map(|(_, process)| *process).filter(|process| process.ending.is_none());
        running.filter(|process| ended.contains(&process.pid.task())).collect()
    }
}
