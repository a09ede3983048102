//! Memory as the screen divides it: among owners, and what belongs to none of them.

use super::palette::Palette;
use super::theme::FAINT;
use crate::event::{Name, Ordinal, Watch};
use crate::lab::CONTEXT_BYTES;
use crate::world::{ContextKind, Process};
use ratatui::style::{Color, Style};
use std::collections::BTreeMap;

/// In the order in which they are stacked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// What NVML counts for the whole device beyond the owners, where it does not list the process.
    Unlisted,
    /// What NVML counts for the process beyond the owners.
    Overhead,
    /// What the model's contexts would take.
    Contexts,
    Owner(Name),
    /// What NVML counts for the device beyond the process.
    Neighbours,
}

pub type Parts = BTreeMap<Part, u64>;

/// How memory was divided from this time on.
#[derive(Clone)]
pub struct Sample {
    pub time: u64,
    pub parts: Parts,
}

impl Part {
    pub fn name(&self) -> &str {
        match self {
            Part::Unlisted => "rest of GPU",
            Part::Overhead => "contexts, code",
            Part::Contexts => "contexts",
            Part::Owner(name) => name,
            Part::Neighbours => "other processes",
        }
    }

    pub fn style(&self, palette: &Palette) -> Style {
        match self {
            Part::Owner(name) => palette.style(name),
            Part::Neighbours => Style::new().fg(Color::Indexed(103)),
            _ => FAINT,
        }
    }
}

pub fn total(parts: &Parts) -> u64 {
    parts.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
}

pub fn add(parts: &mut Parts, part: Part, bytes: u64) {
    if bytes > 0 {
        let sum = parts.entry(part).or_default();
        *sum = sum.saturating_add(bytes);
    }
}

/// The devices on which a process has, or had, a context.
pub fn devices(process: &Process) -> Vec<Ordinal> {
    let mut devices: Vec<_> = process.contexts.values().filter_map(|context| context.device).collect();
    devices.sort_unstable();
    devices.dedup();
    devices
}

/// Adds what a process holds on one device, or on all.
pub fn add_held(parts: &mut Parts, process: &Process, device: Option<Ordinal>) {
    let mut holdings = Vec::new();
    for context in process.live_contexts() {
        if device.is_none() || context.device == device {
            holdings.push(&context.holdings);
            if process.watch == Watch::Modelled && context.kind != ContextKind::Green {
                add(parts, Part::Contexts, CONTEXT_BYTES);
            }
        }
    }
    // What belongs to no context is on no known device, unless there is just one.
    if device.is_none_or(|device| devices(process) == [device]) {
        holdings.push(&process.unbound);
    }
    for (owner, holding) in holdings.iter().flat_map(|holdings| &holdings.by_owner) {
        add(parts, Part::Owner(owner.clone()), holding.bytes);
    }
}

/// What NVML counts beyond what is `held`: for the process if it is listed, and else for the device.
pub fn remainder(held: u64, listed: Option<u64>, device: u64) -> (Part, u64) {
    match listed {
        Some(bytes) => (Part::Overhead, bytes.saturating_sub(held)),
        None => (Part::Unlisted, device.saturating_sub(held)),
    }
}
