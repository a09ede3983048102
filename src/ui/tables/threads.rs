//! The chosen process's threads. Those with the same stack and the same last call are one row that opens.

use super::{Cell, Column, Row, Subject, Table};
use crate::event::Tid;
use crate::ui::palette::Palette;
use crate::ui::picture::badge;
use crate::ui::program::Program;
use crate::ui::theme::{faint, plain};
use crate::world::{Process, Thread, why};
use indexmap::IndexMap;

const COLUMNS: &[Column] = &[
    Column::Text("thread"),
    Column::Text("current"),
    Column::Number("depth"),
    Column::Text("put there by"),
    Column::Text("last recorded call"),
];
const GROUP: usize = 3;

fn cells(process: &Process, tid: Tid, thread: &Thread, palette: &Palette) -> Vec<Cell> {
    let top = thread.entries().next_back();
    let current = match top {
        Some(top) => process.context_of(top).map_or(vec![plain(why::context_name(process, top.handle))], badge),
        None if thread.partial => vec![faint("unknown until its next driver call")],
        None => vec![faint("none")],
    };
    let placer = top.and_then(|top| top.placer()).map(|by| palette.owner(by.owner()));
    let mut last = Vec::new();
    if let Some(call) = &thread.last_call {
        last = vec![palette.owner(call.owner()), plain(format!(" {} ", call.origin.call)), faint(call.origin.place())];
    }
    vec![
        Cell::text(plain(format!("{} {}", tid.0, thread.name.as_deref().unwrap_or_default()))),
        Cell::text(current),
        Cell::count((thread.stack.len() + thread.open.len()) as u64),
        Cell::text(placer.unwrap_or_default()),
        Cell::text(last),
    ]
}

pub(super) fn table(program: &Program) -> Table {
    let mut table = Table { noun: "row", columns: COLUMNS, rows: Vec::new(), sorted_by: None };
    let Some(process) = program.process() else { return table };
    let (palette, mut groups) = (&program.record.palette, IndexMap::<String, Vec<Row>>::new());
    for (tid, thread) in &process.threads {
        let row = Row::new(tid.0.to_string(), Subject::Thread(*tid), cells(process, *tid, thread, palette));
        let likeness: String = row.cells[1..].iter().map(|cell| cell.line.to_string()).collect();
        groups.entry(likeness).or_default().push(row);
    }
    for (likeness, members) in groups {
        let (GROUP.., &Subject::Thread(tid)) = (members.len(), &members[0].subject) else {
            table.rows.extend(members);
            continue;
        };
        let mut cells = cells(process, tid, &process.threads[&tid], palette);
        cells[0] = Cell::text(plain(format!("{} threads", members.len())));
        table.rows.push(Row { key: likeness, subject: Subject::Thread(tid), cells, members });
    }
    table
}
