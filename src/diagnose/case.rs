//! One process's detectors, and the rule that one cause is one finding.

use super::failures::Failures;
use super::finding::{add_or_absorb, add_or_repeat};
use super::{Detector, Finding, KINDS, Level, Moment};
use crate::event::{Ending, Tid};
use crate::world::{Process, rules};

pub struct Case {
    /// In the order of `KINDS`.
    detectors: Vec<Box<dyn Detector>>,
    failures: Failures,
}

impl Default for Case {
    fn default() -> Case {
        Case { detectors: KINDS.iter().map(|kind| (kind.detector)()).collect(), failures: Failures::default() }
    }
}

impl Case {
    pub fn call(&mut self, moment: &Moment<'_>) {
        let Moment { process, op, mark } = *moment;
        if process.in_gap {
            return;
        }
        let reason = (!mark.result.is_ok()).then(|| rules::explain(process, mark.tid, op, mark.result)).flatten();
        if mark.took_effect(op) && reason.is_none() {
            self.failures.succeeded(moment);
            self.detectors.iter_mut().for_each(|detector| detector.observe(moment));
            return;
        }
        if let Some(mut finding) = self.detectors.iter().find_map(|detector| detector.blame(moment, reason.as_ref())) {
            finding.failed = Some(mark.clone());
            let victim = Some(mark.owner().clone()).filter(|_| !mark.origin.frames.is_empty());
            self.failures.failed(moment, reason.as_ref(), finding.hurting(victim));
        }
    }

    pub fn thread_ends(&mut self, process: &Process, tid: Tid) {
        if !process.in_gap {
            self.detectors.iter_mut().for_each(|detector| detector.thread_ends(process, tid));
        }
    }

    pub fn findings(&self, process: &Process, concluded: bool) -> Vec<Finding> {
        // A process that was killed had no chance to tidy up, so untidiness says nothing.
        let concluded = concluded && !matches!(process.ending, Some(Ending::Signalled(_))) && !process.in_gap;
        let mut all: Vec<Finding> = self.detectors.iter().flat_map(|d| d.standing(process, concluded)).collect();
        all.extend(self.failures.findings(process));
        let rank = |finding: &Finding| KINDS.iter().position(|kind| *kind == finding.kind).unwrap_or(0);
        all.sort_by_key(|finding| (finding.precursor, rank(finding)));

        let mut joined = Vec::new();
        for mut finding in all {
            self.detectors[rank(&finding)].revise(&mut finding, process);
            let explained = |other: &Finding| {
                other.level > Level::Note && other.contexts.iter().any(|id| finding.contexts.contains(id))
            };
            if !(finding.precursor && joined.iter().any(explained)) {
                add_or_absorb(&mut joined, finding);
            }
        }
        let mut findings = Vec::new();
        for mut finding in joined {
            finding.pids = vec![process.pid];
            // The culprit's own later failures do not make it a victim beside the real ones.
            let culprit = finding.cause.as_ref().map(|cause| cause.owner().clone());
            if finding.victims.len() > 1 {
                finding.victims.retain(|victim| Some(victim) != culprit.as_ref());
            }
            add_or_repeat(&mut findings, finding);
        }
        findings
    }
}
