//! The program's process tree, with each one's GPUs, where a stray context stands out.

use super::{Cell, Column, Row, Subject, Table};
use crate::diagnose::is_stray;
use crate::event::Watch;
use crate::text;
use crate::ui::draw::text::spaces;
use crate::ui::memory;
use crate::ui::program::Program;
use crate::ui::theme::{WARN, faint, plain, styled};
use crate::world::waits::STUCK;
use crate::world::{Process, World};
use ratatui::text::Span;

const COLUMNS: &[Column] =
    &[Column::Text("process"), Column::Number("allocated"), Column::Text("contexts"), Column::Text("state")];

/// Returns how a process of the latest world was watched, and what becomes of it.
pub fn status(program: &Program, process: &Process) -> Span<'static> {
    let end = program.record.lives.get(&process.pid).and_then(|life| life.end);
    let waiting = process.lasting_waits(program.latest().time, STUCK).len() as u64;
    let fate = match (process.ending, end) {
        (Some(ending), Some(end)) => format!("{ending} at {}", text::duration(end.time)),
        (Some(ending), None) => ending.to_string(),
        (None, _) if waiting > 0 => format!("{} waiting in the driver", text::count(waiting, "thread")),
        (None, _) if program.is_live() => "running".to_owned(),
        (None, _) => "had not ended when the trace did".to_owned(),
    };
    let calls = text::count(process.counts.calls, "driver call");
    match (&process.watch, process.gaps.lost()) {
        (Watch::Unhooked(reason), _) => styled(format!("not watched: {reason}"), WARN),
        (_, lost @ 1..) => styled(format!("{lost} events lost; {fate}"), WARN),
        (Watch::NoCuda, _) => faint(format!("{fate}; no start of CUDA was seen")),
        (Watch::Attached, _) => faint(format!("{fate}; {calls} since the attach")),
        _ => faint(format!("{fate}; {calls}")),
    }
}

/// Counts a process's contexts on each GPU. `then` is the process at the selected time, and `latest` after every event.
///
/// Whether a context is stray depends on the whole run, since work may come to its GPU later.
fn contexts(world: &World, then: &Process, latest: &Process) -> Vec<Span<'static>> {
    let strays: Vec<_> = latest
        .settled()
        .live_contexts()
        .filter(|context| is_stray(latest, context))
        .map(|context| context.id)
        .collect();
    let mut spans = Vec::new();
    for device in memory::devices(then) {
        // Processes number their devices by themselves, so this shows NVML's number where that is known.
        let gpu = world.nvml_index(then, device).unwrap_or(device);
        let on_device = then.live_contexts().filter(|context| context.device == Some(device));
        let (stray, others): (Vec<_>, Vec<_>) = on_device.partition(|context| strays.contains(&context.id));
        if !stray.is_empty() {
            spans.push(styled(format!("{} stray on GPU {gpu}  ", stray.len()), WARN));
        }
        if !others.is_empty() {
            spans.push(plain(format!("{} on GPU {gpu}  ", others.len())));
        }
    }
    spans
}

pub(super) fn table(program: &Program) -> Table {
    let world = program.world();
    let mut rows = Vec::new();
    let is_job = program.latest().processes.keys().any(|pid| pid.task() > 0);
    for (depth, process) in program.listed_processes() {
        let mut name =
            vec![spaces(depth.min(6)), plain(format!("{} {}", process.pid, text::shorten(&process.name, 24)))];
        name.extend(process.job.rank.map(|rank| faint(format!(" rank {rank}"))));
        if is_job && let Some(host) = &process.job.host {
            name.push(faint(format!(" on {}", text::shorten(host, 24))));
        }
        let (held, contexts) = match world.process(process.pid) {
            Some(then) if then.ending.is_none() => (then.bytes_by_owner(), contexts(world, then, process)),
            Some(_) => (Default::default(), vec![faint("ended by then")]),
            None => (Default::default(), vec![faint("starts later")]),
        };
        let bytes = held.into_values().fold(0, u64::saturating_add);
        let cells =
            vec![Cell::text(name), Cell::bytes(bytes), Cell::text(contexts), Cell::text(status(program, process))];
        rows.push(Row::new(format!("{:?}", process.pid), Subject::Process(process.pid), cells));
    }
    Table { noun: "process", columns: COLUMNS, rows, sorted_by: None }
}
