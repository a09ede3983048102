//! Each copy of each CUDA library in the process, with who needed it.

use super::{Cell, Column, Row, Subject, Table};
use crate::text;
use crate::ui::program::Program;
use crate::ui::theme::{faint, level_style, plain, styled};

const COLUMNS: &[Column] = &[
    Column::Text("library"),
    Column::Text("version"),
    Column::Text("loaded by"),
    Column::Text("remark"),
    Column::Text("folder"),
];
/// The end of a folder's path says most.
const FOLDER_WIDTH: usize = 60;

pub(super) fn table(program: &Program) -> Table {
    let mut table = Table { noun: "library", columns: COLUMNS, rows: Vec::new(), sorted_by: Some(0) };
    let Some(process) = program.latest_process() else { return table };
    let loaded = &process.libraries.loaded;
    for library in loaded {
        let file = &library.file;
        let copies = loaded.iter().filter(|other| other.name() == library.name()).count();
        let shadows = program.findings.iter().find(|it| it.shadow().is_some_and(|shadow| shadow.got == *file));
        let remark = match shadows {
            Some(finding) => styled(format!("shadows {}'s", text::list(&finding.victims)), level_style(finding.level)),
            None if library.is_unloaded => faint("unloaded"),
            None if copies > 1 => plain(format!("1 of {copies} copies")),
            None => plain(""),
        };
        let cells = vec![
            Cell::text(plain(text::file_name(&file.path))),
            Cell::text(file.version.as_ref().map_or(faint("not stated"), plain)),
            Cell::text(library.loaded_by().map_or(faint("not seen"), |owner| program.record.palette.owner(owner))),
            Cell::text(remark),
            Cell::text(faint(text::tail(file.path.rsplit_once('/').map_or("", |(folder, _)| folder), FOLDER_WIDTH))),
        ];
        table.rows.push(Row::new(file.path.to_string(), Subject::Library(file.path.clone()), cells));
    }
    table
}
