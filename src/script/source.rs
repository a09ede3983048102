//! From a file or a lesson's name to text, whichever way an editor saved it.

use super::{Script, lessons, parse};
use crate::text;
use anyhow::{Context, Result, bail};
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 32 << 20;

/// Opens a script file or, if there is no such file, the lesson of that name.
pub fn load(path: &Path) -> Result<Script> {
    let name = path.to_string_lossy();
    if !path.is_file() {
        if let Some(lesson) = lessons::find(&name) {
            return Ok(parse(lesson.name, lesson.text)?);
        }
        if !path.exists() {
            let hint = match text::nearest(&name, lessons::ALL.iter().map(|lesson| lesson.name)) {
                Some(lesson) => format!("Did you mean `{lesson}`?"),
                None => "`ctxtop lessons` lists the lessons.".to_owned(),
            };
            bail!("there is no file or lesson called `{}`. {hint}", text::clean(&name));
        }
    }
    Ok(parse(&name, &read(path)?)?)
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
