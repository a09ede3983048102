//! `ctxtop replay` and `ctxtop report`.

use super::args::Options;
use super::recording::{Recording, Stream};
use crate::diagnose::Study;
use crate::event::Event;
use crate::lab::Lab;
use crate::trace;
use crate::ui::{Opening, Screen};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// The memory for a trace's past. Of a longer one, the start is forgotten.
pub const HISTORY_BYTES: usize = 2 << 30;

/// Returns what to tell the user if the trace is not whole.
pub fn load(path: &Path, study: &mut Study, mut also: impl FnMut(Event)) -> Result<Option<String>> {
    let mut read = || {
        trace::read(BufReader::new(File::open(path)?), |event| {
            study.push(&event);
            also(event);
        })
    };
    let ending = read().with_context(|| format!("cannot open {}", path.display()))?;
    Ok(ending.warning(study.world().events))
}

pub fn replay(path: &Path) -> Result<u8> {
    let mut study = Study::new(HISTORY_BYTES);
    let warning = load(path, &mut study, drop)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Screen::new("Use `ctxtop report TRACE` for a report with no screen")?.inspect(
        Lab::model(),
        Opening::Replay { name, study: Box::new(study), warning },
        super::attach::open,
    )?;
    Ok(0)
}

pub fn report(path: &Path, options: &Options) -> Result<u8> {
    let mut recording = Recording::prepare(options, Some(path))?;
    let mut study = Study::new(0);
    let warning = load(path, &mut study, drop)?;
    // A copy is started only once the original is known to be a trace.
    if options.trace.is_some() {
        let mut sink = recording.sink(drop);
        load(path, &mut Study::new(0), |event| sink(vec![event]))?;
    }
    let blind = warning.is_some() && options.fail_on.is_some();
    recording.warnings.extend(warning);
    Ok(match recording.finish(&study, Stream::Stdout) {
        0 if blind => super::OWN_FAILURE,
        code => code,
    })
}
