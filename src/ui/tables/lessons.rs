//! The course, and the sandbox after it.

use super::{Cell, Column, Row, Subject, Table};
use crate::script::lessons;
use crate::ui::theme::plain;

pub(super) fn table() -> Table {
    let mut rows = Vec::new();
    for lesson in lessons::ALL.iter().chain([&lessons::SANDBOX]) {
        let cells = vec![Cell::text(plain(lesson.name)), Cell::text(plain(lesson.title()))];
        rows.push(Row::new(lesson.name.to_owned(), Subject::Lesson(lesson), cells));
    }
    Table { noun: "script", columns: &[Column::Text("lesson"), Column::Text("about")], rows, sorted_by: None }
}
