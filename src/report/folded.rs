//! Each process's memory at its peak, as the folded stacks that flame graph tools read. The counts are bytes.

use super::Report;
use crate::event::Frame;
use crate::text::clean;
use std::collections::BTreeMap;

fn word(text: &str) -> String {
    clean(text).replace(';', ",")
}

fn frame_name(frame: &Frame) -> String {
    match &frame.function {
        Some(function) => word(&format!("{function} ({})", frame.place())),
        None => word(&frame.place()),
    }
}

pub(super) fn render(report: &Report<'_>) -> String {
    let mut stacks = BTreeMap::<String, u64>::new();
    for process in report.world.processes.values() {
        let name = process.job.rank.map_or(process.name.to_string(), |rank| format!("{} rank {rank}", process.name));
        for share in process.ledger.shares_at_peak() {
            let mut frames: Vec<String> =
                share.call.origin.frames.iter().rev().map(|frame| frame_name(frame)).collect();
            frames.dedup();
            let stack =
                [vec![word(&name), word(share.call.owner())], frames, vec![word(&share.call.origin.call)]].concat();
            let bytes = stacks.entry(stack.join(";")).or_default();
            *bytes = bytes.saturating_add(share.bytes);
        }
    }
    stacks.into_iter().map(|(stack, bytes)| format!("{stack} {bytes}\n")).collect()
}
