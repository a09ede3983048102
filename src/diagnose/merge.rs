//! When two findings are the same, and how they become one.
//!
//! Findings with one root, such as one reset that hurt three owners, are *absorbed* into the first. The same fault at
//! the same site, such as another turn of a loop or another rank, is counted as a *repeat*.

use super::finding::Root;
use super::{Detail, Finding, MOST};
use crate::world::Mark;
use std::sync::Arc;

const MOST_PIDS: usize = 1 << 16;

fn is_same_path(a: &Mark, b: &Mark) -> bool {
    Arc::ptr_eq(&a.origin, &b.origin) || a.origin.frames == b.origin.frames
}

impl Finding {
    pub(super) fn has_root_of(&self, other: &Finding) -> bool {
        match &self.root {
            Root::Cause => other.root == Root::Cause && other.causes.iter().any(|cause| self.causes.contains(cause)),
            root => *root == other.root && self.kind == other.kind,
        }
    }

    /// Whether it is the same fault at the same site: another turn of a loop, or another rank.
    pub fn repeats(&self, other: &Finding) -> bool {
        let Some(a) = self.lead() else { return false };
        let Some(b) = other.lead() else { return false };
        self.kind == other.kind
            && a.origin.call == b.origin.call
            && a.owner() == b.owner()
            && self.shadow().map(|shadow| &shadow.got) == other.shadow().map(|shadow| &shadow.got)
            && a.origin.telling_frames() == b.origin.telling_frames()
    }

    /// A suppression may name the line of any access, so those count as part of the path.
    fn has_path_of(&self, other: &Finding) -> bool {
        if self.accesses().iter().zip(other.accesses()).any(|(a, b)| !is_same_path(&a.call, &b.call)) {
            return false;
        }
        match (self.lead(), other.lead()) {
            (Some(a), Some(b)) => is_same_path(a, b),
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

    /// Returns the part of the finding whose call paths are wanted, if there is any.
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
        if let Detail::Unexplained { may_be_forgotten, .. } = &mut self.detail {
            *may_be_forgotten |= other.may_be_forgotten();
        }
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
            (Some(_), Some(_)) if self.delay().is_some() => {}
            (Some(_), Some(later)) => *self.more.entry(later.owner().clone()).or_default() += 1,
            (None, Some(first)) => {
                self.failed = Some(first);
                self.inferred = other.inferred;
                self.cure = self.cure.or(other.cure.filter(|_| other.kind == self.kind));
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
