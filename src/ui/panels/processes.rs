//! The process tree, as a table of processes by GPU in which a stray context stands out.

use super::Lines;
use crate::event::{Name, Watch};
use crate::report::status;
use crate::text;
use crate::ui::live::Live;
use crate::ui::theme::{FAINT, WARN, faint, plain, styled};
use crate::world::{Process, World};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::collections::BTreeSet;

pub const TITLE: &str = "Processes, with contexts and memory on each GPU";

/// The devices on which a process has live contexts. Ordinals differ between processes, so by UUID.
fn used(process: &Process) -> impl Iterator<Item = (Name, u32)> {
    let devices = process.contexts.values().filter(|context| context.is_alive()).filter_map(|context| context.device);
    devices.map(|device| {
        (
            process
                .devices
                .get(&device)
                .and_then(|info| info.uuid.clone())
                .unwrap_or_else(|| format!("#{device}").into()),
            device,
        )
    })
}

fn cell(world: &World, process: &Process, uuid: &Name, width: usize) -> Span<'static> {
    let here: Vec<u32> = used(process).filter(|(other, _)| other == uuid).map(|(_, device)| device).collect();
    let Some(device) = here.first() else { return faint(format!("{:width$}", "·")) };
    let sample = world.gpus.values().find(|sample| sample.uuid.as_ref() == Ok(uuid));
    let held = process
        .contexts
        .values()
        .filter(|context| context.is_alive() && context.device == Some(*device))
        .fold(0, |sum: u64, context| sum.saturating_add(context.holdings.bytes()));
    let memory = sample
        .and_then(|sample| sample.bytes_of(process.pid).ok())
        .map_or_else(|| format!("{} held", text::bytes(held)), text::bytes);
    let stray = !process.worked_on.is_empty() && !process.worked_on.contains(device);
    let gpu = sample.map_or(*device, |sample| sample.index);
    let text = if stray { format!("GPU{gpu} STRAY, no work") } else { format!("GPU{gpu} {} ctx {memory}", here.len()) };
    styled(format!("{text:width$}"), if stray { WARN } else { Style::new() })
}

pub fn lines(live: &Live, width: u16) -> Lines {
    let (world, tree) = (live.world(), live.world().tree());
    let gpus: BTreeSet<Name> =
        tree.iter().flat_map(|(_, process)| used(live.state_of(process))).map(|(uuid, _)| uuid).collect();
    let mut gpus: Vec<Name> = gpus.into_iter().collect();
    gpus.sort_by_key(|uuid| world.gpus.values().position(|sample| sample.uuid.as_ref() == Ok(uuid)));
    let label = |depth: usize, process: &Process| {
        format!("{}{} {}", "  ".repeat(depth.min(6)), process.pid, text::shorten(&process.name, 22))
    };
    let names = tree.iter().map(|(depth, process)| label(*depth, process).chars().count()).max().unwrap_or(0) + 1;
    // With more GPUs than columns, each row lists only its own.
    let aligned = names + 25 * gpus.len() <= width.into();
    let line = |(depth, process): &(usize, &Process)| {
        let state = live.state_of(process);
        let own = |uuid: &&Name| aligned || used(state).any(|(other, _)| other == **uuid);
        let cells = gpus
            .iter()
            .filter(own)
            .flat_map(|uuid| [cell(world, state, uuid, if aligned { 24 } else { 0 }), plain(" ")]);
        let lost = process.gaps.lost();
        let remark = match &process.watch {
            Watch::Unhooked(reason) => styled(format!("not watched: {reason}"), WARN),
            _ if lost > 0 => styled(format!("{lost} events lost; {}", status(process)), WARN),
            _ => styled(status(process).trim_start_matches("watched, "), FAINT),
        };
        Line::from_iter([plain(format!("{:names$}", label(*depth, process)))].into_iter().chain(cells).chain([remark]))
    };
    tree.iter().map(line).collect()
}
