//! A process's memory as NVML measures it, beside what its owners were seen to allocate.

use super::{Lines, wrap};
use crate::event::{Name, Reading};
use crate::text::bytes;
use crate::ui::app::Gpus;
use crate::ui::theme::{FAINT, plain};
use crate::world::{Process, World};
use ratatui::style::Style;

/// NVML's figure for the process, over the devices that list it.
fn measured(world: &World, process: &Process, gpus: &Gpus) -> Reading<u64> {
    let readings: Vec<Reading<u64>> = world.gpus.values().map(|sample| sample.bytes_of(process.pid)).collect();
    let listed = readings.iter().flatten().copied().reduce(u64::saturating_add);
    let reason = || {
        readings
            .iter()
            .find_map(|reading| reading.clone().err())
            .or(gpus.missing.clone())
            .unwrap_or_else(|| Name::from("no reading yet"))
    };
    listed.ok_or_else(reason)
}

pub fn lines(world: &World, processes: &[&Process], gpus: &Gpus, width: u16) -> Lines {
    let mut lines = Vec::new();
    for process in processes.iter().filter(|process| process.is_watched()) {
        let held = process.bytes_by_owner().values().fold(0, |sum: u64, held| sum.saturating_add(*held));
        let mut add = |text: String, style| lines.extend(wrap(plain(""), &text, style, width));
        match measured(world, process, gpus) {
            Ok(all) => {
                let older = if process.is_complete() { "" } else { ", earlier allocations" };
                add(format!("NVML {}, owners {}", bytes(all), bytes(held)), Style::new());
                let rest = all
                    .checked_sub(held)
                    .map(|rest| format!("the other {}: contexts, code{older}, pools", bytes(rest)));
                add(rest.unwrap_or_else(|| "NVML's figure is older, or leaves out managed memory".to_owned()), FAINT);
            }
            Err(reason) => {
                add(format!("owners {}", bytes(held)), Style::new());
                add(format!("NVML unknown: {reason}"), FAINT);
            }
        }
    }
    lines
}
