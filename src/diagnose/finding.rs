//! What a finding says, and when two are the same.

use super::{Fix, Kind, MOST, Pace, Shortage};
use crate::event::library::Shadow;
use crate::event::{Handle, Name, Ordinal, Pid, Tid};
use crate::world::{Context, ContextId, Mark, Move};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Level {
    #[value(skip)]
    Note,
    /// Anything that is broken, or one step from it
    Hazard,
    /// A call failed, or an owner went on after losing its resources
    Broken,
}

impl Level {
    pub fn word(self) -> &'static str {
        match self {
            Level::Note => "note",
            Level::Hazard => "hazard",
            Level::Broken => "broken",
        }
    }
}

const MOST_PIDS: usize = 1 << 16;

/// A call's part in a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallRole {
    Made,
    Cause,
    Failed,
    /// A victim that lost time, and did not fail.
    Waited,
    Suspect,
}

impl CallRole {
    pub fn word(self) -> &'static str {
        match self {
            CallRole::Made => "made",
            CallRole::Cause => "cause",
            CallRole::Failed => "failed",
            CallRole::Waited => "waited",
            CallRole::Suspect => "suspect",
        }
    }
}

/// The time that a finding cost its victim.
#[derive(Clone, Debug)]
pub struct Delay {
    pub microseconds: u64,
    /// Other lines that waited for the same cause, each with its microseconds.
    pub others: Vec<(Mark, u64)>,
}

/// What makes several findings in one process a single one.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Root {
    /// They have the same cause.
    Cause,
    Thread(Tid),
    Owner(Name),
    Process,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: &'static Kind,
    pub level: Level,
    /// Every process in which it was found. The calls are those of one of them.
    pub pids: Vec<Pid>,
    pub device: Option<Ordinal>,
    pub summary: String,
    pub made: Option<Mark>,
    pub cause: Option<Mark>,
    pub failed: Option<Mark>,
    /// Further failed calls, by owner.
    pub more: BTreeMap<Name, u64>,
    pub victims: Vec<Name>,
    /// Further tests in which the same cause recurred.
    pub other_tests: Vec<Arc<String>>,
    /// Calls of which one is the cause, where it is not known which.
    pub suspects: Vec<Mark>,
    pub fix: &'static Fix,
    /// For a lack of memory, and for its growth.
    pub shortage: Option<Box<Shortage>>,
    pub pace: Option<Pace>,
    pub shadow: Option<Box<Shadow>>,
    /// With this, `failed` is the call that waited.
    pub delay: Option<Delay>,
    /// What the finding was inferred from, if it was not simply seen.
    pub inferred: Option<String>,
    /// It is a failure that ctxtop might have explained, had it not forgotten old handles.
    pub may_be_forgotten: bool,
    /// The worst level among the findings for which its list had no room.
    pub crowded_out: Option<Level>,
    /// If it was reached by several call paths, a finding for each, since a suppression may name only one.
    pub(super) paths: Vec<Arc<Finding>>,
    /// There were more than `MOST` such paths.
    pub(super) has_more_paths: bool,
    /// The calls that caused it, one for each time that its site did so, up to `MOST`.
    pub(super) causes: Vec<(Pid, u64)>,
    /// How the cause moved the victim's stack, if that is what it did.
    pub(super) moved: Option<Move>,
    pub(super) root: Root,
    pub(super) contexts: Vec<ContextId>,
    /// It only leads up to other kinds, and gives way to any other finding about its contexts.
    pub(super) precursor: bool,
    /// The token that the failed call could not open. Another process's events may explain that later.
    pub(super) import: Option<Handle>,
}

impl Finding {
    pub(super) fn new(kind: &'static Kind, level: Level, cause: Option<&Mark>, summary: String) -> Finding {
        Finding {
            kind,
            level,
            pids: Vec::new(),
            device: None,
            summary,
            made: None,
            cause: cause.cloned(),
            failed: None,
            more: BTreeMap::new(),
            victims: Vec::new(),
            other_tests: Vec::new(),
            suspects: Vec::new(),
            fix: &kind.fix,
            shortage: None,
            pace: None,
            shadow: None,
            delay: None,
            inferred: None,
            may_be_forgotten: false,
            crowded_out: None,
            paths: Vec::new(),
            has_more_paths: false,
            causes: match cause {
                Some(cause) => vec![(cause.pid, cause.index)],
                None => Vec::new(),
            },
            moved: None,
            root: Root::Cause,
            contexts: Vec::new(),
            precursor: false,
            import: None,
        }
    }

    pub(super) fn about(mut self, context: Option<&Context>) -> Finding {
        if let Some(context) = context {
            self.device = self.device.or(context.device);
            self.contexts.push(context.id);
        }
        self
    }

    pub(super) fn made(self, made: Option<&Mark>) -> Finding {
        Finding { made: made.cloned(), ..self }
    }

    pub(super) fn hurting(mut self, victims: impl IntoIterator<Item = Name>) -> Finding {
        for victim in victims {
            if self.victims.len() < MOST && !self.victims.contains(&victim) {
                self.victims.push(victim);
            }
        }
        self
    }

    pub(super) fn precursor(self) -> Finding {
        Finding { precursor: true, ..self }
    }

    /// Made, cause and failed, as far as they are known.
    pub fn calls(&self) -> impl Iterator<Item = (CallRole, &Mark)> {
        let mut calls = Vec::new();
        let victim = if self.delay.is_some() { CallRole::Waited } else { CallRole::Failed };
        for (role, mark) in [(CallRole::Made, &self.made), (CallRole::Cause, &self.cause), (victim, &self.failed)] {
            if let Some(mark) = mark {
                calls.push((role, mark));
            }
        }
        for (mark, _) in self.delay.iter().flat_map(|delay| &delay.others) {
            calls.push((CallRole::Waited, mark));
        }
        for mark in &self.suspects {
            calls.push((CallRole::Suspect, mark));
        }
        calls.into_iter()
    }

    /// Whether it is worth showing in full: a fault, or a note about lost time or memory.
    pub fn is_notable(&self) -> bool {
        self.level > Level::Note || self.delay.is_some() || self.pace.is_some()
    }

    /// The contexts that it is about.
    pub fn contexts(&self) -> &[ContextId] {
        &self.contexts
    }

    /// The call to point at first.
    pub fn lead(&self) -> Option<&Mark> {
        self.cause.as_ref().or(self.failed.as_ref())
    }

    /// How often its site caused it, and whether it may have been more often.
    pub fn times(&self) -> (usize, bool) {
        (self.causes.len().max(1), self.causes.len() >= MOST)
    }

    pub fn since(&self) -> u64 {
        self.lead().map_or(0, |mark| mark.index)
    }

    /// The index of the latest event that it rests on.
    pub fn until(&self) -> u64 {
        self.calls().map(|(_, mark)| mark.index).max().unwrap_or(0)
    }

    pub(super) fn has_root_of(&self, other: &Finding) -> bool {
        match &self.root {
            Root::Cause => other.root == Root::Cause && other.causes.iter().any(|cause| self.causes.contains(cause)),
            root => *root == other.root && self.kind == other.kind,
        }
    }

    /// Whether it is the same fault at the same site: another turn of a loop, or another rank.
    pub fn repeats(&self, other: &Finding) -> bool {
        let (Some(a), Some(b)) = (self.lead(), other.lead()) else { return false };
        self.kind == other.kind
            && a.origin.call == b.origin.call
            && a.owner() == b.owner()
            && self.shadow.as_ref().map(|shadow| &shadow.got) == other.shadow.as_ref().map(|shadow| &shadow.got)
            && a.origin.telling_frames() == b.origin.telling_frames()
    }

    fn has_path_of(&self, other: &Finding) -> bool {
        match (self.lead(), other.lead()) {
            (Some(a), Some(b)) => Arc::ptr_eq(&a.origin, &b.origin) || a.origin.frames == b.origin.frames,
            _ => true,
        }
    }

    /// Keeps the other finding's call paths apart from this one's, as the two are about to be merged.
    fn add_paths_of(&mut self, other: &Finding) {
        self.has_more_paths |= other.has_more_paths;
        if self.paths.is_empty() && other.paths.is_empty() && self.has_path_of(other) {
            return;
        }
        if self.paths.is_empty() {
            self.paths.push(Arc::new(self.clone()));
        }
        let alone = other.paths.is_empty().then(|| Arc::new(other.clone()));
        for path in other.paths.iter().cloned().chain(alone) {
            match self.paths.iter().position(|known| known.has_path_of(&path)) {
                Some(at) => repeat(Arc::make_mut(&mut self.paths[at]), Arc::unwrap_or_clone(path)),
                None if self.paths.len() < MOST => self.paths.push(path),
                None => self.has_more_paths = true,
            }
        }
    }

    /// Whether some of the call paths that led to it were not kept.
    pub fn has_more_paths(&self) -> bool {
        self.has_more_paths
    }

    /// The part of the finding whose call paths are wanted, if there is any.
    pub fn part(&self, is_wanted: impl Fn(&Finding) -> bool) -> Option<Finding> {
        if self.paths.is_empty() {
            return is_wanted(self).then(|| self.clone());
        }
        let wanted: Vec<&Arc<Finding>> = self.paths.iter().filter(|path| is_wanted(path)).collect();
        if wanted.len() == self.paths.len() {
            return Some(self.clone());
        }
        let mut part = Finding::clone(wanted.first()?);
        for path in &wanted[1..] {
            repeat(&mut part, Finding::clone(path));
        }
        Some(part)
    }

    /// Takes in another finding with the same root. This one's words stand.
    pub(super) fn absorb(&mut self, other: Finding) {
        self.add_paths_of(&other);
        self.may_be_forgotten |= other.may_be_forgotten;
        self.crowded_out = self.crowded_out.max(other.crowded_out);
        self.level = self.level.max(other.level);
        let its_test = other.lead().and_then(|lead| lead.test.clone());
        for test in its_test.into_iter().chain(other.other_tests) {
            let is_known =
                self.other_tests.contains(&test) || self.calls().any(|(_, it)| it.test.as_ref() == Some(&test));
            if !is_known && self.other_tests.len() < MOST {
                self.other_tests.push(test);
            }
        }
        for cause in other.causes {
            if self.root == Root::Cause && !self.causes.contains(&cause) && self.causes.len() < MOST {
                self.causes.push(cause);
            }
        }
        self.precursor &= other.precursor;
        for (owner, count) in other.more {
            *self.more.entry(owner).or_default() += count;
        }
        match (&self.failed, other.failed) {
            (Some(_), Some(_)) if self.delay.is_some() => {}
            (Some(_), Some(later)) => *self.more.entry(later.owner().clone()).or_default() += 1,
            (None, Some(first)) => {
                self.failed = Some(first);
                self.inferred = other.inferred;
                self.made = other.made.or(self.made.take());
            }
            (_, None) => {}
        }
        for victim in other.victims {
            if self.victims.len() < MOST && !self.victims.contains(&victim) {
                self.victims.push(victim);
            }
        }
        for context in other.contexts {
            if !self.contexts.contains(&context) && self.contexts.len() < MOST {
                self.contexts.push(context);
            }
        }
    }
}

/// When the list is full, the mildest finding makes room for a worse one. The first one remembers what was lost.
fn add(findings: &mut Vec<Finding>, new: Finding) {
    findings.push(new);
    if findings.len() > MOST {
        let mildest = (0..findings.len()).rev().min_by_key(|at| findings[*at].level).unwrap_or(MOST);
        let lost = findings.remove(mildest);
        findings[0].crowded_out = findings[0].crowded_out.max(lost.crowded_out).max(Some(lost.level));
    }
}

/// Adds a finding, or counts it as a repeat of one that is there.
pub(super) fn add_or_repeat(findings: &mut Vec<Finding>, new: Finding) {
    match findings.iter_mut().find(|old| old.repeats(&new)) {
        Some(old) => repeat(old, new),
        None => add(findings, new),
    }
}

/// Merges a finding into an earlier one like it. The words of the worse one stand.
fn repeat(old: &mut Finding, mut new: Finding) {
    if old.has_path_of(&new) {
        return merge(old, new);
    }
    // Each path keeps its own processes, so the paths are set apart before those are merged.
    old.add_paths_of(&new);
    let paths = std::mem::take(&mut old.paths);
    new.paths.clear();
    merge(old, new);
    old.paths = paths;
}

fn merge(old: &mut Finding, mut new: Finding) {
    if new.level > old.level {
        std::mem::swap(old, &mut new);
        std::mem::swap(&mut old.pids, &mut new.pids);
    }
    for pid in std::mem::take(&mut new.pids) {
        // A job's traces are added one after the other, so a long list is searched only back to this trace's start.
        let mut of_task = old.pids.iter().rev().take_while(|other| other.task() >= pid.task() || old.pids.len() < MOST);
        if old.pids.len() < MOST_PIDS && !of_task.any(|other| *other == pid) {
            old.pids.push(pid);
        }
    }
    old.absorb(new);
}

/// Adds a finding, or joins it to the one with the same root.
pub(super) fn add_or_absorb(findings: &mut Vec<Finding>, new: Finding) {
    match findings.iter_mut().find(|old| old.has_root_of(&new)) {
        Some(old) => old.absorb(new),
        None => add_or_repeat(findings, new),
    }
}
