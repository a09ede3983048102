//! The fields of Chrome's trace events, for `--format perfetto`. Times are in microseconds.

use crate::event::Name;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Serialize)]
pub struct TraceEvent {
    pub pid: u32,
    pub tid: u32,
    #[serde(flatten)]
    pub phase: Phase,
}

/// The format calls the sort of an event its phase.
#[derive(Serialize)]
#[serde(tag = "ph")]
pub enum Phase {
    #[serde(rename = "X")]
    Slice { ts: u64, dur: u64, name: String, cat: Name, args: SliceArgs },
    #[serde(rename = "C")]
    Counter { ts: u64, name: &'static str, args: BTreeMap<Name, u64> },
    /// It names a thread's or a process's track.
    #[serde(rename = "M")]
    Metadata { name: &'static str, args: TrackName },
    /// `s` is its scope, where "p" is the whole process.
    #[serde(rename = "i")]
    Instant { ts: u64, s: &'static str, name: String, args: FindingArgs },
    #[serde(rename = "s")]
    ArrowStart(Arrow),
    #[serde(rename = "f")]
    ArrowEnd(Arrow),
}

#[derive(Default, Serialize)]
pub struct SliceArgs {
    pub owner: Name,
    pub at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Arc<String>>,
    #[serde(rename = "behind (inferred)", skip_serializing_if = "Option::is_none")]
    pub behind: Option<String>,
    #[serde(rename = "driver says", skip_serializing_if = "Option::is_none")]
    pub driver_says: Option<Name>,
}

#[derive(Serialize)]
pub struct TrackName {
    pub name: String,
}

#[derive(Serialize)]
pub struct FindingArgs {
    pub summary: String,
    pub fix: &'static str,
}

/// One end of the arrow from a finding's cause to its failure.
#[derive(Serialize)]
pub struct Arrow {
    id: u32,
    ts: u64,
    name: &'static str,
    cat: &'static str,
    /// The binding point "e" ties the arrow to the slice that encloses its time.
    bp: &'static str,
}

impl Arrow {
    pub fn new(id: u32, kind: &'static str, time: u64) -> Arrow {
        Arrow { id, ts: time, name: kind, cat: "finding", bp: "e" }
    }
}

#[derive(Serialize)]
pub struct OtherData {
    pub warnings: Vec<String>,
}
