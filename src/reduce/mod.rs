//! From a finding to the smallest script that shows it, and to a fix that has been tried on the model.

mod actions;
mod dependencies;
mod fix;
mod shortage;
mod transcribe;

use crate::diagnose::{CallRole, Finding, Level};
use crate::event::Code;
use crate::lab::Lab;
use crate::script::{self, Action, Script, Step};
use crate::text::clean;
use crate::world::Past;
use anyhow::{Result, bail};

/// A step, with the real call that it stands for.
#[derive(Clone, Debug)]
struct Draft {
    step: Step,
    comment: String,
    role: Option<CallRole>,
}

/// What a script did on the model.
struct Trial {
    results: Vec<Code>,
    findings: Vec<Finding>,
}

/// None if the steps are no valid script, or one of them is undefined.
fn try_out(drafts: &[Draft]) -> Option<Trial> {
    try_on_card(drafts, None)
}

fn try_on_card(drafts: &[Draft], card: Option<u64>) -> Option<Trial> {
    let text: String = drafts.iter().map(|draft| draft.step.text() + "\n").collect();
    let script = Script { card, ..script::parse("trial", &text).ok()? };
    let mut runner = Lab::model().open(&script).ok()?;
    let mut results = Vec::new();
    for line in &script.lines {
        results.push(runner.run(line).ok()?.step?.result);
    }
    Some(Trial { results, findings: runner.findings(true) })
}

/// Delta debugging: drops ever smaller runs of steps, until no single step can go.
fn minimise(mut drafts: Vec<Draft>, keeps: impl Fn(&[Draft], &Trial) -> bool) -> Vec<Draft> {
    let mut size = drafts.len().div_ceil(2).max(1);
    loop {
        let before = drafts.len();
        let mut end = drafts.len();
        while end > 0 {
            let start = end.saturating_sub(size);
            let mut shorter = drafts[..start].to_vec();
            // The finding's own calls go last, so that the script tells the real story.
            shorter.extend(drafts[start..end].iter().filter(|draft| size > 1 && draft.role.is_some()).cloned());
            shorter.extend_from_slice(&drafts[end..]);
            if shorter.len() < drafts.len()
                && let Some(trial) = try_out(&shorter)
                && keeps(&shorter, &trial)
            {
                drafts = shorter;
            }
            end = start;
        }
        if size == 1 && drafts.len() == before {
            return drafts;
        }
        size = if size > 4 { size.div_ceil(2) } else { (size - 1).max(1) };
    }
}

fn render(drafts: &[Draft], results: &[Code]) -> String {
    let mut steps = Vec::new();
    for (draft, result) in drafts.iter().zip(results) {
        steps.push(match draft.step.action {
            // A real driver refuses to unload a dead module with a code that varies from run to run.
            Action::Unload(_) if !result.is_ok() => draft.step.text(),
            _ => format!("{} => {result}", draft.step.text()),
        });
    }
    let width = steps.iter().map(|step| step.chars().count()).max().unwrap_or(0);
    let mut lines = String::new();
    for (step, draft) in steps.iter().zip(drafts) {
        let role = match draft.role {
            Some(role) => format!("{}: ", role.word()),
            None => String::new(),
        };
        lines += &format!("{step:width$}  # {role}{}\n", clean(&draft.comment));
    }
    lines
}

pub struct Extract {
    /// The script that shows the finding.
    pub fault: String,
    /// The same with the fix applied, if one made the finding go away with nothing failing.
    pub fixed: Option<String>,
}

impl Extract {
    fn with_fix(kind: &str, fault: String, how: &str, steps: &str) -> Extract {
        Extract {
            fault: format!("{fault}# fix checked on the model: {how}. `ctxtop extract --fixed` prints that script.\n"),
            fixed: Some(format!(
                "title {kind}, fixed\nsay Fix checked on the model: {how}.\n{steps}expect finding = none\n"
            )),
        }
    }

    /// The fault and then the fix, to step through one after the other.
    pub fn both(&self) -> String {
        match self.fixed.as_deref().and_then(|fixed| fixed.split_once('\n')) {
            Some((_title, fixed)) => format!("{}restart\n{fixed}", self.fault),
            None => self.fault.clone(),
        }
    }
}

/// Whether no step fails that succeeded in the whole run, which would tell another story.
fn is_faithful(drafts: &[Draft], trial: &Trial) -> bool {
    drafts
        .iter()
        .zip(&trial.results)
        .all(|(draft, result)| result.is_ok() || draft.step.expected != Some(Code::SUCCESS))
}

/// The fewest steps that give the finding on the model, with what they do.
fn smallest(past: &Past, finding: &Finding) -> Option<(Vec<Draft>, Trial)> {
    let mut drafts = transcribe::transcribe(past, finding)?;
    let cause = drafts.iter().find(|draft| draft.role == Some(CallRole::Cause));
    let culprit = cause.map(|draft| draft.step.owner.clone());
    let is_like = |found: &Finding| match (&found.cause, &culprit) {
        (Some(cause), Some(culprit)) if cause.owner() != culprit => false,
        _ => found.kind == finding.kind,
    };
    let whole = try_out(&drafts)?;
    for (draft, result) in drafts.iter_mut().zip(whole.results) {
        draft.step.expected = Some(result);
    }
    let shown = whole.findings.into_iter().find(is_like)?;
    // The same cause gives other errors after other steps, and people know their bug by its error.
    let error = |found: &Finding| found.failed.as_ref().map(|failed| failed.result);
    let keeps_error = |found: &Finding| error(found) == error(&shown) || error(&shown) != error(finding);
    let is_same = |found: &Finding| {
        is_like(found)
            && found.level == shown.level
            && found.failed.is_some() == shown.failed.is_some()
            && keeps_error(found)
    };
    let drafts = minimise(drafts, |drafts, trial| trial.findings.iter().any(is_same) && is_faithful(drafts, trial));
    // Only now can the finding be required to stand alone, as the script's last line will expect.
    let leads = |trial: &Trial| match trial.findings.first() {
        Some(worst) => (worst.kind, worst.level) == (shown.kind, shown.level) && keeps_error(worst),
        None => false,
    };
    let drafts = minimise(drafts, |_, trial| leads(trial));
    let trial = try_out(&drafts)?;
    leads(&trial).then_some((drafts, trial))
}

/// The first change after which nothing fails and nothing is found: in words, and as steps.
fn cure(drafts: &[Draft], finding: &Finding) -> Option<(&'static str, String)> {
    for &(change, how) in finding.fix.changes {
        for changed in fix::candidates(change, drafts, finding) {
            if let Some(trial) = try_out(&changed)
                && trial.results.iter().copied().all(Code::is_ok)
                && trial.findings.iter().all(|found| found.level == Level::Note && found.kind != finding.kind)
            {
                return Some((how, render(&changed, &trial.results)));
            }
        }
    }
    None
}

pub fn extract(past: &Past, finding: &Finding) -> Result<Extract> {
    let kind = finding.kind.name;
    if let Some(shortage) = finding.shortage() {
        return shortage::extract(finding, shortage);
    }
    if !finding.kind.example.is_empty() {
        bail!(
            "no script can show this {kind} finding, since scripts lack its calls. `ctxtop explain {kind}` has an example"
        );
    }
    if finding.pace().is_some() || finding.delay().is_some() {
        bail!(
            "no script can show this {kind} finding, since scripts have no clock. `ctxtop play {kind}` shows its shape"
        );
    }
    let Some((drafts, trial)) = smallest(past, finding) else {
        bail!(
            "no script can show this {kind} finding: it depends on calls that scripts lack, on a step that is undefined, or on events from before the trace begins"
        );
    };
    let shown = &trial.findings[0];
    let summary = clean(&shown.summary);
    let steps = render(&drafts, &trial.results);
    let level = shown.level.word();
    let script = format!("title {kind}\nsay {summary}\n{steps}expect finding = {kind} {level}\n");
    Ok(match cure(&drafts, shown) {
        Some((how, steps)) => Extract::with_fix(kind, script, how, &steps),
        None => Extract { fault: format!("{script}# fix, not checked: {}\n", finding.fix.advice), fixed: None },
    })
}
