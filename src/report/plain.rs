//! The report for people: 100 columns, ready to paste.

use super::unseen::missing_details;
use super::{Report, RowKind, blind_spot, finding_heading, finding_rows, libraries, overruled, races, tasks, waits};
use crate::diagnose::{Finding, UNEXPLAINED};
use crate::event::{Ordinal, Pid, Watch};

use crate::text::{self, clean};
use crate::world::{Process, World, why};
use std::fmt::Write;

const WIDTH: usize = 100;
const LISTED_PROCESSES: usize = 24;
const LISTED_NOTES: usize = 5;

fn paragraph(out: &mut String, first: &str, rest: &str, text: &str) {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace);
    let _ = writeln!(out, "{}", textwrap::fill(&clean(text), options));
}

pub fn finding(finding: &Finding) -> String {
    let mut out = String::new();
    paragraph(&mut out, "", "  ", &finding_heading(finding));
    paragraph(&mut out, "  ", "  ", &finding.summary);
    for row in finding_rows(finding) {
        let label = format!("  {:8}", row.label());
        if row.kind == RowKind::Command {
            let _ = writeln!(out, "{label}{}", clean(&row.text.to_string()));
        } else {
            paragraph(&mut out, &label, "          ", &row.text.to_string());
        }
    }
    out
}

/// Words a finding, and in a job adds its ranks and hosts.
pub(super) fn located(world: &World, found: &Finding) -> String {
    let mut out = finding(found);
    if let Some(names) = tasks::whereabouts(world, found) {
        paragraph(&mut out, "  in      ", "          ", &names);
    }
    out
}

/// Returns text such as "9 references (measured): torch 6, cupy 2, numba 1".
fn references(process: &Process, device: Ordinal) -> String {
    let Some(primary) = process.primaries.get(&device) else { return "no references".to_owned() };
    let mut holders: Vec<_> = primary.by_owner().into_iter().collect();
    holders.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    if primary.unclaimed() > 0 {
        holders.push((process.unclaimed_label().into(), primary.unclaimed()));
    }
    let holders = holders.iter().map(|(owner, count)| format!("{owner} {count}")).collect::<Vec<_>>().join(", ");
    let total = match primary.refcount {
        Some(count) => {
            format!("{} ({})", text::count(count.into(), "reference"), process.basis(primary.measured).word())
        }
        None => "references unknown (this driver's count could not be read)".to_owned(),
    };
    match holders {
        _ if primary.over_release.is_some() => format!("{total}, but owners believe they hold more: {holders}"),
        holders if holders.is_empty() => total,
        holders => format!("{total}: {holders}"),
    }
}

/// Returns how a process was watched, and how it ended.
pub fn status(process: &Process) -> String {
    let calls = text::count(process.counts.calls, "driver call");
    let watched = match &process.watch {
        Watch::Modelled => "modelled".to_owned(),
        Watch::FromStart => format!("watched, {calls}"),
        Watch::Attached => format!("watched since the attach, {calls}"),
        Watch::NoCuda if process.ending.is_some() => "never started CUDA".to_owned(),
        Watch::NoCuda => "has not started CUDA".to_owned(),
        Watch::Unhooked(_) => "could not be hooked".to_owned(),
    };
    match process.ending {
        Some(ending) => format!("{watched}, {ending}"),
        None => format!("{watched}, running"),
    }
}

/// A process numbers its devices by itself, and CUDA_VISIBLE_DEVICES makes those differ from NVML's.
fn other_numbers(world: &World, process: &Process) -> Vec<String> {
    let mut lines = Vec::new();
    for ordinal in process.primaries.keys() {
        if let Some(index) = world.nvml_index(process, *ordinal)
            && index != *ordinal
        {
            lines.push(format!("its GPU {ordinal} is the one that nvidia-smi numbers {index}"));
        }
    }
    lines
}

/// Returns the lines under a process.
fn details(world: &World, process: &Process) -> Vec<String> {
    let state = process.settled();
    let mut lines = Vec::new();
    for (device, primary) in &state.primaries {
        if primary.generations > 0 {
            lines.push(format!("GPU {device} primary: {}", references(state, *device)));
        }
    }
    lines.extend(other_numbers(world, process));
    let created = state.live_contexts().filter(|context| !context.is_primary()).count();
    if created > 0 {
        lines.push(format!("{} alive", text::count(created as u64, "created context")));
    }
    lines.extend(super::memory::lines(process));
    lines.extend(waits::totals(process));
    lines.extend(races::coverage(&process.races));
    if process.watch == Watch::Attached {
        for (tid, thread) in state.threads.iter().filter(|(_, thread)| thread.entries().next().is_some()).take(8) {
            let names: Vec<_> = thread.entries().map(|entry| why::context_name(state, entry.handle)).collect();
            let name = state.thread_name(*tid);
            let beneath = if thread.partial { "... " } else { "" };
            lines.push(format!("thread {} ({name}): {beneath}{}", tid.0, text::shorten(&names.join(" "), 200)));
        }
    }
    lines.extend(waits::present(world, process));
    lines.extend(blind_spot(process));
    lines.extend(missing_details(process));
    lines
}

fn write_processes(out: &mut String, report: &Report<'_>, groups: &[tasks::Group<'_>]) {
    let mut tree = report.world.tree();
    let all = tree.len();
    tree.retain(|(depth, process)| {
        *depth == 0 || process.watch != Watch::NoCuda || !process.libraries.loaded.is_empty()
    });
    let worth_listing = tree.len();
    let mut setups = Vec::<(Vec<String>, Pid)>::new();
    // Of a job's tasks that went alike, one stands for all.
    if !groups.is_empty() {
        let place = |process: &Process| {
            groups.iter().position(|group| tasks::task_of(group.members[0]) == tasks::task_of(process))
        };
        tree.retain(|(_, process)| place(process).is_some());
        tree.sort_by_cached_key(|(_, process)| place(process));
    }
    tree.truncate(LISTED_PROCESSES);
    for (depth, process) in &tree {
        let indent = "  ".repeat(depth.min(&8) + 1);
        let rank = process.job.rank.map_or(String::new(), |rank| format!(", rank {rank}"));
        let host = match &process.job.host {
            Some(host) if *depth == 0 || !groups.is_empty() => format!(" on {host}"),
            _ => String::new(),
        };
        paragraph(
            out,
            &indent,
            "      ",
            &format!("pid {} {}{rank}{host}: {}", process.pid, process.name, status(process)),
        );
        let mut setup = libraries::lines(process);
        match setups.iter().find(|(other, _)| *other == setup) {
            Some((_, pid)) if !setup.is_empty() => setup = vec![format!("with the same libraries as pid {pid}")],
            _ => setups.push((setup.clone(), process.pid)),
        }
        for line in setup.into_iter().chain(details(report.world, process)) {
            let inset = " ".repeat(line.len() - line.trim_start().len());
            paragraph(out, &format!("{indent}  "), &format!("{indent}{inset}    "), &line);
        }
    }
    let unlisted = [
        (worth_listing - tree.len(), "more, listed by --format json"),
        (all - worth_listing, "in which no start of CUDA was seen"),
    ];
    for (count, what) in unlisted {
        if count > 0 {
            let _ = writeln!(out, "  and {} {what}", text::count(count as u64, "process"));
        }
    }
    let survivors: Vec<_> =
        report.survivors().iter().map(|process| format!("{} ({})", process.pid, process.name)).collect();
    if !survivors.is_empty() {
        let survivors = survivors.join(", ");
        paragraph(
            out,
            "  ",
            "    ",
            &format!("Still running, and no longer watched: {}", text::shorten(&survivors, 2000)),
        );
    }
}

fn write_ranks(out: &mut String, world: &World) {
    let groups = world.ranks();
    if !groups.is_empty() {
        out.push_str("  Where each process stands, the odd one first:\n");
    }
    for group in groups.iter().take(LISTED_PROCESSES) {
        let standing = waits::standing(group, world.time_of(group.members[0]));
        paragraph(out, "    ", "      ", &format!("{}: {standing}", waits::members(group)));
    }
}

fn write_notes(out: &mut String, notes: &[&Finding]) {
    for note in notes.iter().take(LISTED_NOTES) {
        let mut line = format!("{}  {}", note.kind.name, note.summary);
        if let Some(mark) = note.failed.as_ref().or(note.lead()) {
            let result = if mark.result.is_ok() { String::new() } else { format!(": {}", mark.result) };
            line += &format!(" ({}{result} at {})", mark.origin.call, mark.origin.place());
            if let Some(reason) = &mark.origin.driver_says {
                line += &format!(" The driver says: \"{reason}\"");
            }
        }
        paragraph(out, "note  ", "      ", &line);
    }
    if notes.len() > LISTED_NOTES {
        let more = text::count((notes.len() - LISTED_NOTES) as u64, "more note");
        let _ = writeln!(out, "and {more}, listed by --format json");
    }
}

fn write_suppressions(out: &mut String, report: &Report<'_>) {
    for entry in &report.hidden {
        let mut hid = Vec::new();
        for found in &entry.findings {
            let place = super::finding::whereabouts(found).unwrap_or_default();
            hid.push(format!("{} {} {place}", found.level.word(), found.kind.name));
        }
        let outcome = if hid.is_empty() { "matched nothing".to_owned() } else { format!("hid {}", text::list(hid)) };
        paragraph(out, "", "  ", &format!("Suppression on line {} (`{}`) {outcome}.", entry.line, entry.text));
    }
}

fn write_rulings(out: &mut String, world: &World) {
    for ruling in overruled::rulings(world) {
        let _ = writeln!(out, "\noverruled  {}", clean(ruling.kind.as_deref().unwrap_or("by hand")));
        paragraph(out, "  ", "  ", &overruled::sentence(&ruling));
        paragraph(out, "  cost    ", "          ", overruled::cost(&ruling));
    }
}

pub(super) fn render(report: &Report<'_>) -> String {
    let mut out = format!("ctxtop {}\n", env!("CARGO_PKG_VERSION"));
    let groups = tasks::groups(report);
    if !groups.is_empty() {
        let count = groups.iter().map(|group| group.members.len() as u64).sum();
        let _ = writeln!(out, "  {} of one job, the odd ones first:", text::count(count, "task"));
    }
    for group in groups.iter().take(LISTED_PROCESSES) {
        paragraph(&mut out, "    ", "      ", &tasks::line(group));
    }
    write_processes(&mut out, report, &groups);
    write_ranks(&mut out, report.world);
    if let Some(hint) = races::hint(report.world) {
        paragraph(&mut out, "  ", "    ", &hint);
    }
    for warning in &report.warnings {
        paragraph(&mut out, "  ", "    ", warning);
    }
    let (mut notes, faults): (Vec<_>, Vec<_>) = report.findings.iter().partition(|found| !found.is_notable());
    notes.sort_by_key(|note| note.kind != &UNEXPLAINED);
    let length = out.len();
    write_rulings(&mut out, report.world);
    for fault in &faults {
        let _ = write!(out, "\n{}", located(report.world, fault));
    }
    if out.len() > length {
        out.push('\n');
    }
    write_notes(&mut out, &notes);
    write_suppressions(&mut out, report);
    paragraph(&mut out, "", "", &report.conclusion().to_string());
    out
}
