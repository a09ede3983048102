//! A script as something that needs no ctxtop: a program, notes or a picture.

mod c;
mod calls;
mod expectations;
mod markdown;
mod names;
mod plan;
mod program;
mod python;
mod svg;

use crate::script::Script;
use anyhow::Result;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Target {
    C,
    Python,
    Markdown,
    Svg,
}

pub struct Exported {
    pub text: String,
    /// The script's lines that a program cannot check.
    pub unchecked: Vec<u32>,
}

pub fn export(script: &Script, target: Target) -> Result<Exported> {
    let program = |write: fn(&program::Program) -> String| {
        plan::plan(script).map(|program| Exported { text: write(&program), unchecked: program.unchecked })
    };
    let notes = |text| Exported { text, unchecked: Vec::new() };
    match target {
        Target::C => program(c::write),
        Target::Python => program(python::write),
        Target::Markdown => markdown::write(script).map(notes),
        Target::Svg => svg::write(script).map(notes),
    }
}
