//! Each owner's totals at the selected time.

use super::{Cell, Column, Row, Subject, Table};
use crate::event::Name;
use crate::ui::draw::graph::{Point, resample, sparkline};
use crate::ui::memory::{Layer, Part, Sample};
use crate::ui::program::Program;
use crate::ui::theme::styled;
use crate::world::{Mark, Process};
use std::collections::BTreeMap;

const COLUMNS: &[Column] = &[
    Column::Text("owner"),
    Column::Number("refs"),
    Column::Number("memory"),
    Column::Number("peak"),
    Column::Text("trend"),
];
const TREND_WIDTH: u16 = 8;
/// With more owners, no trends are drawn.
const MOST_TRENDS: usize = 64;

/// Returns everyone who has a reference, a context or a resource, with its references.
fn owners(process: &Process) -> BTreeMap<Name, u64> {
    let mut owners = BTreeMap::new();
    for context in process.contexts.values() {
        for owner in context.holdings.by_owner.keys().chain(context.maker()).chain(context.killer().map(Mark::owner)) {
            owners.insert(owner.clone(), 0);
        }
    }
    for owner in process.bytes_by_owner().into_keys() {
        owners.insert(owner, 0);
    }
    for (owner, count) in process.primaries.values().flat_map(|primary| primary.by_owner()) {
        *owners.entry(owner).or_default() += u64::from(count);
    }
    owners
}

fn history(samples: &[Sample], owner: &Name) -> Vec<Point> {
    let parts = [Layer::Held, Layer::Cached].map(|layer| Part::Owner(owner.clone(), layer));
    let value =
        |sample: &Sample| parts.iter().filter_map(|part| sample.parts.get(part)).map(|bytes| *bytes as f64).sum();
    samples.iter().map(|sample| Point { time: sample.time, values: vec![value(sample)] }).collect()
}

pub(super) fn table(program: &Program) -> Table {
    let mut table = Table { noun: "owner", columns: COLUMNS, rows: Vec::new(), sorted_by: Some(2) };
    let Some(process) = program.process() else { return table };
    let now = program.world().time;
    let mut samples = program.samples();
    samples.retain(|sample| sample.time <= now);
    let span = samples.first().map_or(0, |first| first.time)..now.saturating_add(1);
    let held = process.bytes_by_owner();
    let owners = owners(process);
    if owners.len() > MOST_TRENDS {
        samples.clear();
    }
    for (owner, references) in owners {
        let bytes = held.get(&owner).copied().unwrap_or(0);
        let points = history(&samples, &owner);
        let peak = points.iter().map(|point| point.values[0]).fold(bytes as f64, f64::max);
        let columns = resample(&points, &span, span.end, TREND_WIDTH);
        let values: Vec<f64> = columns.iter().map(|point| point.map_or(0.0, |point| point.values[0])).collect();
        let style = program.record.palette.style(&owner);
        let cells = vec![
            Cell::text(styled(&owner, style)),
            Cell::count(references),
            Cell::bytes(bytes),
            Cell::bytes(if samples.is_empty() { 0 } else { peak as u64 }),
            Cell::text(styled(sparkline(&values, peak.max(1.0)), style)),
        ];
        table.rows.push(Row::new(owner.to_string(), Subject::Owner(owner), cells));
    }
    table
}
