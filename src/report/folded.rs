//! Each process's memory at its peak, as the folded stacks that flame graph tools read. The counts are bytes.

use super::Report;
use super::pools::{self, Piece};
use crate::event::{Frame, Origin};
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

fn frame_names(origin: &Origin) -> Vec<String> {
    let mut names: Vec<String> = origin.frames.iter().rev().map(|frame| frame_name(frame)).collect();
    names.dedup();
    names
}

/// Returns what stands beneath a piece's owner, outermost first.
fn path(piece: &Piece) -> Vec<String> {
    match piece {
        Piece::Share(share) => [frame_names(&share.call.origin), vec![word(&share.call.origin.call)]].concat(),
        Piece::Tensors(tensors) => match pools::missing_place(&tensors.call.origin) {
            Some(words) => vec![words.to_owned()],
            None => frame_names(&tensors.call.origin),
        },
        Piece::Rest { sort, .. } => vec![sort.words().to_owned()],
    }
}

pub(super) fn render(report: &Report<'_>) -> String {
    let mut stacks = BTreeMap::<String, u64>::new();
    for process in report.world.processes.values() {
        let name = process.job.rank.map_or(process.name.to_string(), |rank| format!("{} rank {rank}", process.name));
        for piece in pools::pieces_at_peak(process) {
            let stack = [vec![word(&name), word(piece.owner())], path(&piece)].concat();
            let bytes = stacks.entry(stack.join(";")).or_default();
            *bytes = bytes.saturating_add(piece.bytes());
        }
    }
    stacks.into_iter().map(|(stack, bytes)| format!("{stack} {bytes}\n")).collect()
}
