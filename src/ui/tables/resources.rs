//! The chosen process's resources. Those of one kind that one line made are one row that opens.

use super::{Cell, Column, Row, Subject, Table};
use crate::text;
use crate::ui::palette::Palette;
use crate::ui::program::Program;
use crate::ui::theme::{BAD, faint, plain, styled};
use crate::world::{Process, Resource};
use std::collections::{BTreeMap, BTreeSet};

const COLUMNS: &[Column] = &[
    Column::Text("what"),
    Column::Number("memory"),
    Column::Text("owner"),
    Column::Text("context"),
    Column::Text("made at"),
];
/// A frame has no time to go through more.
const LOOKED_AT: usize = 50_000;
const MOST_MEMBERS: usize = 500;

fn row(process: &Process, group: &[&Resource], key: String, palette: &Palette) -> Row {
    let first = group[0];
    let what = if group.len() == 1 { first.name() } else { text::count(group.len() as u64, first.kind.noun()) };
    let home = match process.home_of(first) {
        _ if group.iter().any(|other| other.context != first.context) => "several".to_owned(),
        Some(context) => context.name(),
        None => "none".to_owned(),
    };
    let home = if process.is_live(first) { plain(home) } else { styled(format!("lost with {home}"), BAD) };
    let source = first.made.origin.site().and_then(|site| site.source.as_deref()).unwrap_or_default();
    let cells = vec![
        Cell::text(plain(what)),
        Cell::bytes(group.iter().map(|resource| resource.device_bytes()).fold(0, u64::saturating_add)),
        Cell::text(palette.owner(first.made.owner())),
        Cell::text(home),
        Cell::text(vec![plain(first.made.origin.place()), faint(format!("  {source}"))]),
    ];
    Row::new(key, Subject::Call(first.made.clone()), cells)
}

pub(super) fn table(program: &Program, opened: &BTreeSet<String>) -> Table {
    let mut table = Table { noun: "row", columns: COLUMNS, rows: Vec::new(), sorted_by: Some(1) };
    let Some(process) = program.process() else { return table };
    let mut groups = BTreeMap::<_, Vec<&Resource>>::new();
    for resource in process.resources.iter().take(LOOKED_AT) {
        if resource.freed.is_none() && !resource.kind.is_part() {
            let site = resource.made.origin.site().map(|frame| (&frame.file, frame.line));
            let key = (resource.made.owner(), site, resource.kind.noun(), process.is_live(resource));
            groups.entry(key).or_default().push(resource);
        }
    }
    let palette = &program.record.palette;
    for (key, group) in groups {
        let mut whole = row(process, &group, format!("{key:?}"), palette);
        // One member is enough to show that a closed row opens.
        let members = if opened.contains(&whole.key) { MOST_MEMBERS } else { 1 };
        if group.len() > 1 {
            for resource in group.iter().take(members) {
                whole.members.push(row(process, &[resource], resource.made.index.to_string(), palette));
            }
        }
        table.rows.push(whole);
    }
    if let Some(more @ 1..) = process.resources.count().checked_sub(LOOKED_AT) {
        let mut cells: Vec<Cell> = COLUMNS.iter().map(|_| Cell::text(plain(""))).collect();
        cells[0] = Cell::text(faint(format!("{more} more are not listed")));
        table.rows.push(Row::new(String::new(), Subject::Nothing, cells));
    }
    table
}
