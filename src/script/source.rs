//! Turns a file or a lesson's name into text.

use super::course::{self, Unit};
use super::{Script, parse};
use crate::text;
use anyhow::{Context, Result, bail};
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 32 << 20;

/// The unit of this name. `listing` is "lesson" or "challenge", and an error goes on from "there is no".
pub fn unit(name: &str, among: impl Iterator<Item = &'static Unit> + Clone, listing: &str) -> Result<&'static Unit> {
    if let Some(unit) = among.clone().find(|unit| unit.name.eq_ignore_ascii_case(name)) {
        return Ok(unit);
    }
    let hint = match (course::find(name), text::nearest(name, among.map(|unit| unit.name))) {
        (Some(other), _) => format!("It is another part of the course: `ctxtop play {}` opens it.", other.name),
        (None, Some(near)) => format!("Did you mean `{near}`?"),
        (None, None) => format!("`ctxtop {listing}s` lists the {listing}s."),
    };
    bail!("{listing} called `{}`. {hint}", text::clean(name))
}

/// Opens a script file or, if there is no such file, the lesson or the challenge of that name.
pub fn load(path: &Path) -> Result<Script> {
    let name = path.to_string_lossy();
    match unit(&name, course::units(), "lesson") {
        Ok(unit) if !path.is_file() => Ok(parse(unit.name, &unit.start())?),
        Err(unknown) if !path.exists() => bail!("there is no file or {unknown}"),
        _ => Ok(parse(&name, &read(path)?)?),
    }
}

/// Reads a text file that a user typed.
pub fn read(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            bail!("it is larger than the limit of {}. Split it into smaller files", text::bytes(MAX_BYTES));
        }
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read {}", text::clean(&path.to_string_lossy())))
}

/// Reads UTF-8, or the encoding that a byte order mark names. Every kind of line ending becomes `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Joining files leaves byte order marks inside the text, and some Windows tools end a file with Ctrl-Z.
    let text = text.replace(['\u{feff}', '\u{1a}'], "").replace("\r\n", "\n").replace('\r', "\n");
    if let Some(line) = first_line_with('\0', &text) {
        bail!(
            "it is not text, or is UTF-16 with no byte order mark: line {line} has a NUL byte. \
             Save it as UTF-8; if it is a trace, use `ctxtop replay` or `ctxtop report`"
        );
    }
    if is_malformed && let Some(line) = first_line_with(char::REPLACEMENT_CHARACTER, &text) {
        bail!("line {line} has bytes that are not valid {}. Save the file as UTF-8", encoding.name());
    }
    Ok(text)
}

/// Lines count from 1.
fn first_line_with(wanted: char, text: &str) -> Option<usize> {
    Some(text.lines().position(|line| line.contains(wanted))? + 1)
}
