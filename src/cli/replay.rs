//! `ctxtop replay` and `ctxtop report`.

use super::args::Options;
use super::recording::{Recording, Stream};
use crate::diagnose::Analysis;
use crate::event::Event;
use crate::lab::Lab;
use crate::trace;
use crate::ui::{Opening, Record, Screen};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// The memory for a trace's past. Of a longer one, the start is forgotten.
pub const HISTORY_BYTES: usize = 2 << 30;

/// Returns what to tell the user about the parts of the file that were not read.
pub fn load(path: &Path, take: impl FnMut(Event)) -> Result<Vec<String>> {
    let read = || trace::read(BufReader::new(File::open(path)?), take);
    let summary = read().with_context(|| format!("cannot open {}", path.display()))?;
    Ok(summary.warnings())
}

pub fn replay(path: &Path) -> Result<u8> {
    let mut record = Record::new(HISTORY_BYTES);
    let warning = load(path, |event| record.push(&event))?.into_iter().next();
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Screen::new("Use `ctxtop report TRACE` for a report with no screen")?.inspect(
        Lab::model(),
        Opening::Replay { name, record: Box::new(record), warning },
        super::attach::open,
    )?;
    Ok(0)
}

pub fn report(path: &Path, options: &Options) -> Result<u8> {
    let mut recording = Recording::prepare(options, Some(path))?;
    let mut analysis = Analysis::new(0);
    let warnings = load(path, |event| analysis.push(&event))?;
    // A copy is started only once the original is known to be a trace.
    if options.trace.is_some() {
        let mut sink = recording.sink(drop);
        load(path, |event| sink(vec![event]))?;
    }
    let blind = !warnings.is_empty() && options.fail_on.is_some();
    recording.warnings.extend(warnings);
    Ok(match recording.finish(&analysis, Stream::Stdout) {
        0 if blind => super::OWN_FAILURE,
        code => code,
    })
}
