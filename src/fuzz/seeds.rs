//! Where fuzzing starts: inputs that reach deep before anything is changed.

use crate::event::Event;
use crate::lab::Lab;
use crate::{script, trace};

/// Small real traces. They hold what no script makes: attaches, processes, frames and NVML's samples.
const RECORDED: [&[u8]; 4] = [
    include_bytes!("../../tests/formats/v1/attach_reset.trace"),
    include_bytes!("../../tests/formats/v1/late_teardown.trace"),
    include_bytes!("../../tests/formats/v1/context_per_request.trace"),
    include_bytes!("../../tests/formats/v1/worker_without_context.trace"),
];

/// The lessons, without their prose.
pub fn scripts() -> Vec<Vec<u8>> {
    let actions = |text: &str| text.lines().filter(|line| !line.starts_with("say")).collect::<Vec<_>>().join("\n");
    script::lessons::ALL.iter().map(|lesson| actions(lesson.text).into_bytes()).collect()
}

/// The first block of a trace of these events, unpacked.
fn first_block(events: &[Event]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = trace::Writer::new(&mut file).unwrap();
    events.iter().for_each(|event| writer.push(event).unwrap());
    writer.finish().unwrap();
    let length = u32::from_le_bytes(file[16..20].try_into().unwrap()) as usize;
    lz4_flex::decompress_size_prepended(&file[24..][..length]).unwrap()
}

pub fn traces() -> Vec<Vec<u8>> {
    let played = script::lessons::ALL.iter().map(|lesson| Lab::rehearse(&script::parse("a", lesson.text).unwrap()).0);
    let recorded = RECORDED.map(|file| {
        let mut events = Vec::new();
        trace::read(file, |event| events.push(event)).unwrap();
        events
    });
    played.chain(recorded).map(|events| first_block(&events)).collect()
}

/// Runs of small numbers, which are the likeliest kinds, hooks and handles.
pub fn regions() -> Vec<Vec<u8>> {
    let byte = |seed: u32, at: u32| crc32fast::hash(&[seed, at * at].map(u32::to_le_bytes).concat()) as u8;
    (0..24).map(|seed| (0..600).map(|at| byte(seed, at) >> (at % 3 * 3)).collect()).collect()
}
