//! `ctxtop check`.

use super::{COULD_NOT_RUN, complain, print};
use crate::lab::{BenchState, Done, Lab, Runner, StepResult};
use crate::script::{self, Item, Line, Step};
use crate::text::{self, clean};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub fn check(scripts: &[PathBuf], lab: &Lab, verbose: bool) -> Result<u8> {
    let status = |path: &PathBuf| match check_one(path, lab, verbose) {
        Ok(held) => u8::from(!held),
        Err(error) => {
            complain(&error);
            COULD_NOT_RUN
        }
    };
    Ok(scripts.iter().map(status).max().unwrap_or(0))
}

fn say(indent: &str, text: &str) -> Result<()> {
    let rest = " ".repeat(indent.len());
    print(
        (textwrap::fill(&clean(text), textwrap::Options::new(100).initial_indent(indent).subsequent_indent(&rest))
            + "\n")
            .as_bytes(),
    )
}

/// Returns whether every expectation held.
fn check_one(path: &Path, lab: &Lab, verbose: bool) -> Result<bool> {
    let script = script::load(path)?;
    let name = clean(&script.name);
    let mut runner = lab.open(&script).with_context(|| name.to_string())?;
    if verbose {
        say("== ", script.title.as_deref().unwrap_or(&script.name))?;
    }
    let (mut checked, mut failed) = (0, 0);
    for line in &script.lines {
        let done = runner.run(line).with_context(|| format!("{name}:{}", line.number))?;
        if verbose {
            transcribe(line, &done, &runner)?;
        }
        let report = |what: &str| print(format!("{name}:{}: {}\n", line.number, clean(what)).as_bytes());
        for disagreement in done.step.iter().flat_map(|step| &step.disagreements) {
            report(&format!("the driver disagrees with the rules: {disagreement}"))?;
        }
        if let Some(measurement) = done.step.as_ref().and_then(|step| step.measurement).filter(|_| !verbose) {
            report(&measurement.describe())?;
        }
        checked += u64::from(done.check.is_some());
        if let Some(check) = done.check.filter(|check| !check.held) {
            failed += 1;
            report(&format!("{}: expected {}, actual {}", check.subject, check.expected, check.actual))?;
            done.step.filter(|_| !verbose).map_or(Ok(()), |step| say("    ", &step.why))?;
        }
    }
    let outcome = match failed {
        0 => format!("ok    {name}: {} held", text::count(checked, "expectation")),
        _ => format!("FAIL  {name}: {failed} of {} did not hold", text::count(checked, "expectation")),
    };
    print(format!("{outcome} ({})\n", clean(&runner.ground.describe())).as_bytes())?;
    Ok(failed == 0)
}

fn transcribe(line: &Line, done: &Done, runner: &Runner) -> Result<()> {
    match (&line.item, &done.step, &done.check) {
        (Item::Say(text), ..) => print(b"\n").and_then(|()| say("", text)),
        (Item::Restart, ..) => print(b"\n-- a new process\n"),
        (Item::Step(step), Some(result), _) => transcribe_step(step, result, runner),
        (Item::Expect(expectation), _, Some(check)) => {
            say("    checked ", &format!("{} = {}", check.subject, check.actual))?;
            let shown = runner
                .findings(true)
                .into_iter()
                .next()
                .filter(|_| matches!(expectation, script::Expectation::Finding { kind: Some(_), .. }));
            shown.map_or(Ok(()), |finding| say("            ", &finding.summary))
        }
        _ => Ok(()),
    }
}

fn transcribe_step(step: &Step, result: &StepResult, runner: &Runner) -> Result<()> {
    say("  ", &format!("{} => {}", step.text(), result.result))?;
    let waiting = runner.benches().into_iter().filter_map(|bench| match bench.state {
        BenchState::Waiting(rival) => Some(format!("{} waits for {rival}", bench.owner)),
        _ => None,
    });
    let rows = [
        ("driver", result.calls.iter().map(|call| call.describe()).collect::<Vec<_>>().join(", ")),
        ("python", step.action.python().to_owned()),
        ("why", result.why.clone()),
        ("stack", runner.stack_of(&step.thread)),
        ("hurt", text::list(&result.hurt)),
        (
            "memory",
            result.memory.as_ref().map_or_else(String::new, |memory| {
                memory.as_ref().map_or_else(|reason| format!("unknown: {reason}"), |change| change.describe())
            }),
        ),
        ("bench", result.measurement.map_or_else(|| text::list(waiting), |measurement| measurement.describe())),
    ];
    rows.iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(label, text)| say(&format!("    {label:8}"), text))
}
