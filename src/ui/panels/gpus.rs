//! What NVML says about each device.

use super::{Lines, wrap};
use crate::event::{GpuSample, Name, Ordinal, Reading};
use crate::text::bytes;
use crate::ui::app::Gpus;
use crate::ui::theme::{FAINT, GOOD, STRONG, faint, graph, plain, styled};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::collections::VecDeque;

pub fn or_reason<T>(reading: &Reading<T>, show: impl Fn(&T) -> String) -> String {
    reading.as_ref().map_or_else(|reason| format!("unknown: {reason}"), show)
}

/// Scaled to the most that was in use, since a context is a sliver of a large device.
fn memory_graph(samples: &VecDeque<GpuSample>, width: usize) -> String {
    let used = || samples.iter().filter_map(|sample| sample.memory.as_ref().ok()).map(|memory| memory.used as f64);
    graph(used(), used().fold((1u64 << 30) as f64, f64::max), width)
}

/// One device in brief, in at most `room` columns: the one that a process has this number and UUID for, or else the first.
pub fn gauge(gpus: &Gpus, device: Option<&(Ordinal, Name)>, room: usize) -> Option<Span<'static>> {
    let samples = match device {
        Some((_, uuid)) => {
            gpus.samples.values().find(|samples| samples.back().is_some_and(|sample| sample.uuid.as_ref() == Ok(uuid)))
        }
        None => None,
    };
    let ordinal = samples.and(device).map(|(ordinal, _)| *ordinal);
    let samples = samples.or(gpus.samples.values().next())?;
    let sample = samples.back()?;
    let name = match ordinal {
        Some(ordinal) if ordinal != sample.index => format!("GPU {ordinal} (nvidia-smi's {})", sample.index),
        _ => format!("GPU {}", sample.index),
    };
    let memory = sample.memory.as_ref().ok()?;
    let utilisation = sample.utilisation.as_ref().map_or_else(|_| String::new(), |percent| format!(" util {percent}%"));
    let figures = format!("{}/{}{utilisation}", bytes(memory.used), bytes(memory.total));
    let forms = [
        format!("{name} mem {} {figures}", memory_graph(samples, 12)),
        format!("{} {figures}", memory_graph(samples, 4)),
        figures,
        bytes(memory.used),
    ];
    forms.into_iter().map(plain).find(|form| form.width() <= room)
}

pub fn lines(gpus: &Gpus, width: u16, with_processes: bool) -> Lines {
    let mut lines = Vec::new();
    for (samples, sample) in gpus.samples.values().filter_map(|samples| Some((samples, samples.back()?))) {
        let history = usize::from(width).saturating_sub(sample.name.len() + 24).min(120) / 2;
        let busy =
            samples.iter().filter_map(|sample| sample.utilisation.as_ref().ok()).map(|percent| f64::from(*percent));
        let mut heading = vec![styled(format!("GPU {} {}", sample.index, sample.name), STRONG)];
        heading
            .extend(sample.memory.iter().flat_map(|_| [faint(" mem "), styled(memory_graph(samples, history), GOOD)]));
        heading.extend(sample.utilisation.iter().flat_map(|percent| {
            [faint(" util "), plain(format!("{} {percent}%", graph(busy.clone(), 100.0, history)))]
        }));
        lines.push(Line::from(heading));
        let memory = or_reason(&sample.memory, |m| {
            let (used, free, total) = (bytes(m.used), bytes(m.free), bytes(m.total));
            match m.reserved {
                Some(reserved) => format!("{used} used, {} reserved, {free} free of {total}", bytes(reserved)),
                None => format!("{used} used or reserved, {free} free of {total}"),
            }
        });
        lines.extend(wrap(
            plain("  "),
            &if sample.memory.is_ok() { memory } else { format!("memory {memory}") },
            Style::new(),
            width,
        ));
        // One reason for everything is said once.
        let is_new = |reason| sample.memory.as_ref().err() != Some(reason);
        let missing =
            [("utilisation", sample.utilisation.as_ref().err()), ("processes", sample.processes.as_ref().err())];
        for (what, reason) in
            missing.into_iter().filter_map(|(what, reason)| Some((what, reason.filter(|reason| is_new(*reason))?)))
        {
            lines.extend(wrap(plain("  "), &format!("{what} unknown: {reason}"), FAINT, width));
        }
        let processes = sample.processes.iter().flatten().filter(|_| with_processes);
        lines.extend(processes.map(|process| {
            Line::from(faint(format!("  pid {} {}", process.pid, or_reason(&process.bytes, |used| bytes(*used)))))
        }));
    }
    if lines.is_empty() {
        return wrap(
            plain(""),
            &gpus
                .missing
                .as_ref()
                .map_or_else(|| "asking NVML…".to_owned(), |reason| format!("No readings: {reason}.")),
            FAINT,
            width,
        );
    }
    lines
}
