//! `ctxtop export`.

use super::{print, tell};
use crate::export::{self, Target};
use crate::script;
use crate::text;
use anyhow::{Context, Result};
use std::path::Path;

pub fn export(path: &Path, target: Target) -> Result<u8> {
    let script = script::load(path)?;
    let exported = export::export(&script, target).with_context(|| format!("cannot export {}", script.name))?;
    print(exported.text.as_bytes())?;
    if !exported.unchecked.is_empty() {
        let lines = text::list(exported.unchecked.iter().map(u32::to_string));
        let noun = if exported.unchecked.len() == 1 { "line" } else { "lines" };
        tell(&format!(
            "ctxtop: the program cannot check {noun} {}. Its comments say why.\n",
            text::shorten(&lines, 200)
        ));
    }
    Ok(0)
}
