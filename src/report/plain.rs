//! The report for people: 100 columns, ready to paste. The screen shows the same words.

use super::{Report, blind_spot};
use crate::diagnose::{Finding, Level};
use crate::event::{Ordinal, Watch};
use crate::script::lessons;
use crate::text::{self, clean};
use crate::world::{Mark, Process};
use std::fmt::Write;

const WIDTH: usize = 100;
const LISTED_PROCESSES: usize = 24;
const LISTED_NOTES: usize = 5;

pub fn finding_heading(finding: &Finding) -> String {
    let shown = finding.pids.iter().take(4).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let pids = match finding.pids.len() {
        1 => format!("pid {shown}"),
        count @ 5.. => format!("{count} processes (pids {shown}, ...)"),
        _ => format!("pids {shown}"),
    };
    let device = finding.device.map_or_else(String::new, |device| format!(", GPU {device}"));
    let times = match finding.times() {
        (times, capped) if times > finding.pids.len() => {
            format!(", {times}{} times", if capped { " or more" } else { "" })
        }
        _ => String::new(),
    };
    format!("{}  {}  {pids}{device}{times}", finding.level.word(), finding.kind.name)
}

fn site_rows(mark: &Mark) -> Vec<String> {
    let origin = &mark.origin;
    let inferred = if origin.caller.inferred { "  (inferred from an earlier launch of this kernel)" } else { "" };
    let row = |(depth, frame): (usize, &crate::event::Frame)| {
        let what = frame.source.as_ref().or(frame.function.as_ref()).map_or("", |text| text);
        let place = format!("{}{}", if depth == 0 { "" } else { "from " }, frame.place());
        format!(
            "{place}  {}{}",
            text::shorten(what, 88usize.saturating_sub(place.len()).max(20)),
            if depth == 0 { inferred } else { "" }
        )
    };
    let rows: Vec<String> = origin.telling_frames().into_iter().enumerate().map(row).collect();
    if rows.is_empty() { vec!["no call stack was recorded".to_owned()] } else { rows }
}

/// A finding's body as labelled rows. A row with no label continues the one above.
pub fn finding_rows(finding: &Finding) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    let same = |a: &Option<Mark>, b: &Mark| a.as_ref().is_some_and(|a| (a.index, a.pid) == (b.index, b.pid));
    for (role, mark) in finding.calls() {
        if role == "made" && same(&finding.cause, mark) {
            continue;
        }
        let mut row = format!("{}  {}", mark.owner(), mark.origin.call);
        if role == "failed" {
            let more = text::list(finding.more.iter().map(|(owner, count)| format!("{count} more in {owner}")));
            let _ = write!(row, ": {}{}{more}", mark.result, if more.is_empty() { "" } else { ", and " });
        }
        rows.push((role, row));
        if !(role == "failed" && same(&finding.cause, mark)) {
            rows.extend(site_rows(mark).into_iter().map(|row| ("", row)));
        }
    }
    let lesson = lessons::find(finding.kind.name)
        .map_or_else(String::new, |lesson| format!(" Try it: ctxtop play {}", lesson.name));
    rows.push(("fix", format!("{}{lesson}", finding.fix)));
    rows.push((
        "basis",
        finding
            .inferred
            .as_ref()
            .map_or_else(|| "seen: these calls were all recorded".to_owned(), |from| format!("inferred: {from}")),
    ));
    rows
}

fn paragraph(out: &mut String, first: &str, rest: &str, text: &str) {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace);
    let _ = writeln!(out, "{}", textwrap::fill(&clean(text), options));
}

pub(super) fn finding(finding: &Finding) -> String {
    let mut out = String::new();
    paragraph(&mut out, "", "  ", &finding_heading(finding));
    paragraph(&mut out, "  ", "  ", &finding.summary);
    for (label, row) in finding_rows(finding) {
        paragraph(&mut out, &format!("  {label:8}"), "          ", &row);
    }
    out
}

/// "9 references (measured): torch 6, cupy 2, numba 1".
pub fn references(process: &Process, device: Ordinal) -> String {
    let Some(primary) = process.primaries.get(&device) else { return "no references".to_owned() };
    let mut holders: Vec<_> = primary.by_owner().into_iter().collect();
    holders.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    holders.extend(Some((process.unclaimed_label().into(), primary.unclaimed())).filter(|(_, count)| *count > 0));
    let holders = holders.iter().map(|(owner, count)| format!("{owner} {count}")).collect::<Vec<_>>().join(", ");
    let total = match primary.refcount {
        Some(count) => {
            format!("{} ({})", text::count(count.into(), "reference"), process.basis(primary.measured).word())
        }
        None => "references unknown (this driver's count could not be read)".to_owned(),
    };
    match holders {
        _ if primary.theft.is_some() => format!("{total}, but owners believe they hold more: {holders}"),
        holders if holders.is_empty() => total,
        holders => format!("{total}: {holders}"),
    }
}

/// How a process was watched, and how it ended.
pub fn status(process: &Process) -> String {
    let calls = text::count(process.calls, "driver call");
    let watched = match &process.watch {
        Watch::Modelled => "modelled".to_owned(),
        Watch::FromStart => format!("watched, {calls}"),
        Watch::Attached => format!("watched since the attach, {calls}"),
        Watch::NoCuda if process.ending.is_some() => "never started CUDA".to_owned(),
        Watch::NoCuda => "has not started CUDA".to_owned(),
        Watch::Unhooked(_) => "could not be hooked".to_owned(),
    };
    process.ending.map_or_else(|| format!("{watched}, running"), |ending| format!("{watched}, {ending}"))
}

fn process(out: &mut String, depth: usize, process: &Process) {
    let indent = "  ".repeat(depth.min(8) + 1);
    let mut detail = |text: &str| paragraph(out, &format!("{indent}  "), &format!("{indent}    "), text);
    let state = process.settled();
    for (device, _) in state.primaries.iter().filter(|(_, primary)| primary.generations > 0) {
        detail(&format!("GPU {device} primary: {}", references(state, *device)));
    }
    let created = state.contexts.values().filter(|context| context.is_alive() && !context.is_primary()).count();
    let held: Vec<_> = state
        .bytes_by_owner()
        .into_iter()
        .filter(|(_, bytes)| *bytes > 0)
        .map(|(owner, bytes)| format!("{owner} {}", text::bytes(bytes)))
        .collect();
    if created > 0 {
        detail(&format!("{} alive", text::count(created as u64, "created context")));
    }
    if !held.is_empty() {
        detail(&format!("memory{}: {}", if state.is_complete() { "" } else { " seen allocated" }, held.join(", ")));
    }
    if process.watch == Watch::Attached {
        for (tid, thread) in state.threads.iter().filter(|(_, thread)| thread.entries().next().is_some()).take(8) {
            let names: Vec<_> =
                thread.entries().map(|entry| crate::world::why::context_name(state, entry.handle)).collect();
            detail(&format!(
                "thread {} ({}): {}{}",
                tid.0,
                state.thread_name(*tid),
                if thread.partial { "... " } else { "" },
                text::shorten(&names.join(" "), 200)
            ));
        }
    }
    if let Some(reason) = blind_spot(process) {
        detail(&reason);
    }
    if process.lost_other > 0 {
        detail(&format!("{} other events were overwritten, so older resources are unknown", process.lost_other));
    }
}

fn conclusion(report: &Report<'_>) -> String {
    let counts = [Level::Broken, Level::Hazard]
        .map(|level| report.findings.iter().filter(|finding| finding.level == level).count() as u64);
    let processes = || report.world.processes.values().map(|process| &**process);
    match counts {
        [0, 0] if processes().next().is_none() => "Nothing to judge: no process was recorded.".to_owned(),
        [0, 0]
            if !processes().any(Process::is_watched) && processes().all(|process| process.watch == Watch::NoCuda) =>
        {
            "Nothing to judge: CUDA was never started.".to_owned()
        }
        [0, 0] if !processes().any(Process::is_watched) => "Nothing to judge: no process could be watched.".to_owned(),
        [0, 0] if processes().any(|process| blind_spot(process).is_some()) => {
            "Nothing was found in what was seen, but not everything was seen.".to_owned()
        }
        [0, 0] if report.hidden.iter().any(|entry| !entry.findings.is_empty()) => {
            "No findings besides those suppressed.".to_owned()
        }
        [0, 0] => "No findings.".to_owned(),
        [broken, hazards] => format!("{broken} broken, {}.", text::count(hazards, "hazard")),
    }
}

pub(super) fn render(report: &Report<'_>) -> String {
    let mut out = format!("ctxtop {}\n", env!("CARGO_PKG_VERSION"));
    let mut tree = report.world.tree();
    let all = tree.len();
    tree.retain(|(depth, process)| *depth == 0 || process.watch != Watch::NoCuda);
    let idle = all - tree.len();
    for (depth, found) in tree.iter().take(LISTED_PROCESSES) {
        paragraph(
            &mut out,
            &"  ".repeat(depth.min(&8) + 1),
            "      ",
            &format!("pid {} {}: {}", found.pid, found.name, status(found)),
        );
        process(&mut out, *depth, found);
    }
    let unlisted = [
        (tree.len().saturating_sub(LISTED_PROCESSES), "more, listed by --format json"),
        (idle, "in which no start of CUDA was seen"),
    ];
    for (count, what) in unlisted.into_iter().filter(|(count, _)| *count > 0) {
        let _ = writeln!(out, "  and {} {what}", text::count(count as u64, "process"));
    }
    let survivors: Vec<_> =
        report.survivors().iter().map(|process| format!("{} ({})", process.pid, process.name)).collect();
    if !survivors.is_empty() {
        paragraph(
            &mut out,
            "  ",
            "    ",
            &format!("Still running, and no longer watched: {}", text::shorten(&survivors.join(", "), 2000)),
        );
    }
    report.warnings.iter().for_each(|warning| paragraph(&mut out, "  ", "    ", warning));

    let (notes, faults): (Vec<_>, Vec<_>) = report.findings.iter().partition(|found| found.level == Level::Note);
    for fault in &faults {
        let _ = write!(out, "\n{}", finding(fault));
    }
    out.push_str(if faults.is_empty() { "" } else { "\n" });
    for note in notes.iter().take(LISTED_NOTES) {
        let place = note.failed.as_ref().or(note.lead()).map_or_else(String::new, |mark| {
            format!(" ({}: {} at {})", mark.origin.call, mark.result, mark.origin.place())
        });
        paragraph(&mut out, "note  ", "      ", &format!("{}  {}{place}", note.kind.name, note.summary));
    }
    if notes.len() > LISTED_NOTES {
        let _ = writeln!(
            out,
            "and {}, listed by --format json",
            text::count((notes.len() - LISTED_NOTES) as u64, "more note")
        );
    }
    for entry in &report.hidden {
        let hid = entry.findings.iter().map(|found| {
            format!(
                "{} {} at {}",
                found.level.word(),
                found.kind.name,
                found.lead().map_or_else(String::new, |lead| lead.origin.place())
            )
        });
        let outcome =
            if entry.findings.is_empty() { "matched nothing".to_owned() } else { format!("hid {}", text::list(hid)) };
        paragraph(&mut out, "", "  ", &format!("Suppression on line {} (`{}`) {outcome}.", entry.line, entry.text));
    }
    out + &conclusion(report) + "\n"
}
