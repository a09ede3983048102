//! From a finding to the smallest script that shows it, and to a fix that has been tried on the model.

mod fix;
mod transcribe;

use crate::diagnose::{Finding, Level};
use crate::event::{Code, Name};
use crate::lab::Lab;
use crate::script::{self, Action, Step};
use crate::text::clean;
use crate::world::History;
use anyhow::{Context, Result};

/// A step, with the real call that it stands for.
#[derive(Clone, Debug)]
struct Draft {
    step: Step,
    comment: String,
    /// Its part in the finding: made, cause or failed.
    role: Option<&'static str>,
}

/// What a script did on the model.
struct Trial {
    results: Vec<Code>,
    findings: Vec<Finding>,
}

/// None if the steps are no valid script, or one of them is undefined.
fn try_out(drafts: &[Draft]) -> Option<Trial> {
    let text: String = drafts.iter().map(|draft| draft.step.text() + "\n").collect();
    let script = script::parse("trial", &text).ok()?;
    let mut runner = Lab::model().open(&script).ok()?;
    let results = script.lines.iter().map(|line| Some(runner.run(line).ok()?.step?.result)).collect::<Option<_>>()?;
    Some(Trial { results, findings: runner.findings(true) })
}

/// Delta debugging: drops ever smaller runs of steps, until no single step can go.
fn minimise(mut drafts: Vec<Draft>, keeps: impl Fn(&[Draft]) -> bool) -> Vec<Draft> {
    let mut size = drafts.len().div_ceil(2).max(1);
    loop {
        let (before, mut end) = (drafts.len(), drafts.len());
        while end > 0 {
            let start = end.saturating_sub(size);
            // The finding's own calls go last, so that the script tells the real story.
            let stays = |(at, draft): &(usize, &Draft)| !(start..end).contains(at) || size > 1 && draft.role.is_some();
            let shorter: Vec<Draft> = drafts.iter().enumerate().filter(stays).map(|(_, draft)| draft.clone()).collect();
            if shorter.len() < drafts.len() && keeps(&shorter) {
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
    let spell = |(draft, result): (&Draft, &Code)| match draft.step.action {
        // A real driver refuses to unload a dead module with a code that varies from run to run.
        Action::Unload(_) if !result.is_ok() => draft.step.text(),
        _ => format!("{} => {result}", draft.step.text()),
    };
    let steps: Vec<String> = drafts.iter().zip(results).map(spell).collect();
    let width = steps.iter().map(|step| step.chars().count()).max().unwrap_or(0);
    let line = |(step, draft): (&String, &Draft)| {
        format!(
            "{step:width$}  # {}{}\n",
            draft.role.map_or_else(String::new, |role| format!("{role}: ")),
            clean(&draft.comment)
        )
    };
    steps.iter().zip(drafts).map(line).collect()
}

pub struct Extract {
    /// The script that shows the finding.
    pub fault: String,
    /// The same with the fix applied, if one made the finding go away with nothing failing.
    pub fixed: Option<String>,
}

impl Extract {
    /// The fault and then the fix, to step through one after the other.
    pub fn both(&self) -> String {
        let fixed = self.fixed.iter().flat_map(|fixed| ["restart"].into_iter().chain(fixed.lines().skip(1)));
        self.fault.lines().chain(fixed).map(|line| format!("{line}\n")).collect()
    }
}

pub fn extract(history: &History, finding: &Finding) -> Result<Extract> {
    let kind = finding.kind;
    let inexpressible = || {
        format!(
            "no script can show this {} finding: it depends on calls that scripts lack, on a step that is undefined, or on events from before the trace begins",
            kind.name
        )
    };
    let mut drafts = transcribe::transcribe(history, finding).with_context(inexpressible)?;
    let culprit: Option<Name> =
        drafts.iter().find(|draft| draft.role == Some("cause")).map(|draft| draft.step.owner.clone());
    let is_like = |found: &Finding| {
        found.kind == kind
            && found.cause.as_ref().zip(culprit.as_ref()).is_none_or(|(cause, culprit)| cause.owner() == culprit)
    };
    let whole = try_out(&drafts).with_context(inexpressible)?;
    drafts.iter_mut().zip(whole.results).for_each(|(draft, result)| draft.step.expected = Some(result));
    let shown = whole.findings.into_iter().find(is_like).with_context(inexpressible)?;
    let level = shown.level;
    let is_same =
        |found: &Finding| is_like(found) && found.level == level && found.failed.is_some() == shown.failed.is_some();
    // Dropping a step must not make another one fail, which would tell another story.
    let is_faithful = |drafts: &[Draft], trial: &Trial| {
        drafts
            .iter()
            .zip(&trial.results)
            .all(|(draft, result)| result.is_ok() || draft.step.expected != Some(Code::SUCCESS))
    };
    let drafts = minimise(drafts, |drafts| {
        try_out(drafts).is_some_and(|trial| trial.findings.iter().any(is_same) && is_faithful(drafts, &trial))
    });
    // Only now can the finding be required to stand alone, as the script's last line will expect.
    let leads = |drafts: &[Draft]| {
        try_out(drafts)
            .is_some_and(|trial| trial.findings.first().is_some_and(|worst| worst.kind == kind && worst.level == level))
    };
    let drafts = minimise(drafts, leads);
    let trial = try_out(&drafts).filter(|_| leads(&drafts)).with_context(inexpressible)?;

    let cured = |(how, drafts): (&'static str, Vec<Draft>)| {
        let trial = try_out(&drafts).filter(|trial| {
            trial.results.iter().all(|result| result.is_ok())
                && trial.findings.iter().all(|found| found.level == Level::Note && found.kind != kind)
        })?;
        Some((how, render(&drafts, &trial.results)))
    };
    let fix = fix::candidates(&drafts, &trial.findings[0]).into_iter().find_map(cured);
    let advice = match &fix {
        Some((how, _)) => format!("# fix checked on the model: {how}. `ctxtop extract --fixed` prints that script.\n"),
        None => format!("# fix, not checked: {}\n", finding.fix),
    };
    let summary = clean(&trial.findings[0].summary);
    Ok(Extract {
        fault: format!(
            "title {}\nsay {summary}\n{}expect finding = {} {}\n{advice}",
            kind.name,
            render(&drafts, &trial.results),
            kind.name,
            level.word()
        ),
        fixed: fix.map(|(how, steps)| {
            format!("title {}, fixed\nsay Fix checked on the model: {how}.\n{steps}expect finding = none\n", kind.name)
        }),
    })
}
