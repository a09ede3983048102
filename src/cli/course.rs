//! `ctxtop lessons` and `ctxtop challenges`.

use super::print;
use crate::script::course::{self, Sort};
use anyhow::{Result, anyhow};

pub fn show(sort: Sort, name: Option<&str>, solution: bool) -> Result<u8> {
    let listing = if sort == Sort::Lesson { "lesson" } else { "challenge" };
    let text = match name.map(|name| crate::script::unit(name, course::all(sort), listing)) {
        None => course::all(sort).map(|unit| format!("{:22}  {}\n", unit.name, unit.title())).collect(),
        Some(Ok(unit)) if solution => unit.solution(),
        Some(Ok(unit)) => unit.start(),
        Some(Err(unknown)) => return Err(anyhow!("there is no {unknown}")),
    };
    print(text.as_bytes()).map(|()| 0)
}
