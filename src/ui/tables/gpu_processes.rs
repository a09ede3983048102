//! The machine's GPU processes: those that NVML lists and those that have the driver loaded, which differ in a container.

use super::{Cell, Column, Row, Subject, Table};
use crate::text;
use crate::ui::machine::Machine;
use crate::ui::theme::{faint, plain};

const COLUMNS: &[Column] = &[
    Column::Number("pid"),
    Column::Text("user"),
    Column::Text("GPU"),
    Column::Number("memory"),
    Column::Text("command"),
];

/// Long paths would hide what tells one row from the next. The preview has the whole command.
fn without_folders(command: &str) -> String {
    let mut words = Vec::new();
    for word in command.split(' ') {
        words.push(if word.starts_with('/') { text::file_name(word) } else { word });
    }
    words.join(" ")
}

pub(super) fn table(machine: &Machine) -> Table {
    let mut rows = Vec::new();
    for (pid, uses) in machine.processes() {
        let gpus: Vec<String> = uses.iter().map(|(gpu, _)| gpu.to_string()).collect();
        let memory = match uses.iter().filter_map(|(_, bytes)| bytes.clone().ok()).reduce(u64::saturating_add) {
            Some(bytes) => Cell::number(bytes, plain(text::bytes(bytes))),
            None if uses.is_empty() => Cell::text(faint("not listed")),
            None => Cell::text(faint("no figure")),
        };
        let (user, command) = match machine.description(pid) {
            Some(found) => (plain(&found.user), plain(without_folders(&found.command))),
            None => (plain(""), faint("(not visible here)")),
        };
        let cells = vec![
            Cell::count(pid.0.into()),
            Cell::text(user),
            Cell::text(plain(gpus.join(","))),
            memory,
            Cell::text(command),
        ];
        rows.push(Row::new(pid.to_string(), Subject::Process(pid), cells));
    }
    Table { noun: "process", columns: COLUMNS, rows, sorted_by: Some(3) }
}
