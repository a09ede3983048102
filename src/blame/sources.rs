//! The text of the user's own lines. A file that may have changed since its code was loaded is not quoted.

use crate::event::Name;
use crate::text;
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const LARGEST_SOURCE: u64 = 4 << 20;
const LONGEST_LINE: usize = 160;
/// Past this many files the cache starts over.
const REMEMBERED: usize = 64;
/// A path is taken for source only by its ending, so that no other file can end up in a trace.
const ENDINGS: [&str; 13] = ["py", "pyx", "c", "cc", "cpp", "cxx", "cu", "h", "hh", "hpp", "cuh", "rs", "f90"];

/// Tells what is at a path now from what was there before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    inode: u64,
    size: u64,
    written: SystemTime,
    /// When it was last written or renamed. Unlike `written`, no program can set it back.
    pub changed: SystemTime,
}

impl Version {
    /// None unless it is a plain file. The watched process chose the path, and opening a pipe could block for ever.
    pub fn of(path: &Path) -> Option<Version> {
        let found = std::fs::metadata(path).ok().filter(Metadata::is_file)?;
        let changed = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
        Some(Version {
            inode: found.ino(),
            size: found.len(),
            written: found.modified().ok()?,
            changed: SystemTime::UNIX_EPOCH.checked_add(changed)?,
        })
    }

    pub fn has_content_of(&self, found: &Metadata) -> bool {
        found.ino() == self.inode && found.len() == self.size && found.modified().ok() == Some(self.written)
    }
}

#[derive(Default)]
pub struct Sources(HashMap<(PathBuf, Version), Vec<String>>);

pub fn shown(line: &str) -> String {
    text::shorten(line.trim(), LONGEST_LINE).into_owned()
}

fn read_lines(path: &Path, version: Version) -> Option<Vec<String>> {
    let bytes = std::fs::read(path).ok()?;
    if Version::of(path) != Some(version) {
        return None;
    }
    Some(String::from_utf8_lossy(&bytes).lines().map(shown).collect())
}

impl Sources {
    /// The text of a line, unless its file has changed after `loaded`.
    pub fn line(&mut self, path: PathBuf, line: u32, loaded: SystemTime) -> Option<Name> {
        if !ENDINGS.contains(&path.extension()?.to_str()?) {
            return None;
        }
        let version = Version::of(&path)?;
        if version.size > LARGEST_SOURCE || version.changed > loaded {
            return None;
        }
        if self.0.len() >= REMEMBERED {
            self.0.clear();
        }
        let lines =
            self.0.entry((path, version)).or_insert_with_key(|(path, _)| read_lines(path, version).unwrap_or_default());
        Some(lines.get(line.checked_sub(1)? as usize)?.as_str().into())
    }
}
