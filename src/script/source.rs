//! From a file or a lesson's name to text, whichever way an editor saved it.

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

/// Reads UTF-8, UTF-16 with or without a byte order mark, and failing those Latin-1.
/// Every kind of line ending becomes `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| bytes.iter().map(|b| char::from(*b)).collect()),
    };
    if text.contains('\0') {
        bail!("it is not text. Save it as UTF-8; if it is a trace, use `ctxtop replay` or `ctxtop report`");
    }
    Ok(text.replace(['\u{feff}', '\u{1a}'], "").replace("\r\n", "\n").replace('\r', "\n"))
}
