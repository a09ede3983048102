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
    script::course::units().map(|unit| actions(&unit.start()).into_bytes()).collect()
}

/// A trace's version, and its first block unpacked.
fn first_block(file: &[u8]) -> Vec<u8> {
    let length = u32::from_le_bytes(file[16..20].try_into().unwrap()) as usize;
    [vec![file[12]], lz4_flex::decompress_size_prepended(&file[24..][..length]).unwrap()].concat()
}

fn written(events: &[Event]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = trace::Writer::new(&mut file).unwrap();
    for event in events {
        writer.push(event).unwrap();
    }
    writer.finish().unwrap();
    file
}

pub fn traces() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for lesson in script::course::all(script::course::Sort::Lesson) {
        seeds.push(first_block(&written(&Lab::rehearse(&script::parse("a", &lesson.start()).unwrap()).0)));
    }
    for file in RECORDED {
        let mut events = Vec::new();
        trace::read(file, |event| events.push(event)).unwrap();
        seeds.extend([first_block(file), first_block(&written(&events))]);
    }
    seeds
}

/// Runs of small numbers, which are the likeliest kinds, hooks and handles.
pub fn regions() -> Vec<Vec<u8>> {
    let byte = |seed: u32, at: u32| crc32fast::hash(&[seed, at * at].map(u32::to_le_bytes).concat()) as u8;
    (0..24).map(|seed| (0..600).map(|at| byte(seed, at) >> (at % 3 * 3)).collect()).collect()
}
