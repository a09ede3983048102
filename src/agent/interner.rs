//! Writes call stacks into the region, each frame and each string once. Symbols are resolved outside.

use crate::elf::{self, Object};
use crate::hash::Map;
use crate::platform::threads::Return;
use crate::wire::{Region, missed};
use crate::{build, python};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Relaxed, Release};

const LONGEST_TEXT: usize = 4096;
/// The driver's messages can hold addresses, and must not use up the room for frames.
const MESSAGES: usize = 512;

fn mapped_file(address: usize) -> Option<Vec<u8>> {
    for line in BufReader::new(std::fs::File::open("/proc/self/maps").ok()?).split(b'\n') {
        let line = line.ok()?;
        let text = String::from_utf8_lossy(&line);
        let (start, end) = text.split_once(' ')?.0.split_once('-')?;
        if (usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&address) {
            return Some(line[line.iter().position(|byte| *byte == b'/')?..].to_vec());
        }
    }
    None
}

/// An object that is loaded.
struct Listed {
    object: Object,
    /// Its path's place in the text.
    file: u32,
    stamp: u32,
}

/// The program's own file. The kernel adds a word to its path once it has been replaced or removed.
fn executable_path() -> Vec<u8> {
    let path = std::fs::read_link("/proc/self/exe").unwrap_or_default();
    let path = path.as_os_str().as_bytes();
    path.strip_suffix(b" (deleted)").unwrap_or(path).to_vec()
}

fn path_of(object: &Object) -> Vec<u8> {
    match object.path.as_slice() {
        [] => executable_path(),
        // The directory that a relative path started from may have changed since.
        path if path.contains(&b'/') && path[0] != b'/' => mapped_file(object.code_start()).unwrap_or(path.to_vec()),
        path => path.to_vec(),
    }
}

/// For an object with no build id. It is 0 if the file is gone.
fn stamp_of_file(object: &Object, path: &[u8]) -> u32 {
    let path = if object.path.is_empty() { b"/proc/self/exe" } else { path };
    let Ok(found) = std::fs::metadata(OsStr::from_bytes(path)) else { return 0 };
    build::stamp_of_file(found.size(), found.mtime(), found.mtime_nsec())
}

pub struct Interner {
    region: &'static Region,
    texts: Map<Box<[u8]>, u32>,
    text_used: usize,
    messages: usize,
    nodes: Map<[u32; 4], u32>,
    objects: Vec<Listed>,
    /// The loader's count when they were listed.
    loads: u64,
}

impl Interner {
    pub fn new(region: &'static Region) -> Interner {
        Interner {
            region,
            texts: Map::default(),
            text_used: 1,
            messages: 0,
            nodes: Map::default(),
            objects: Vec::new(),
            loads: 0,
        }
    }

    /// The string's place, or 0 if there is no room left.
    pub fn text(&mut self, text: &[u8]) -> u32 {
        let text = text.get(..LONGEST_TEXT).unwrap_or(text);
        if let Some(place) = self.texts.get(text) {
            return *place;
        }
        let place = self.text_used;
        let can_remember = self.texts.try_reserve(1).is_ok();
        let Some(room) = self.region.text.get(place..=place + text.len()).filter(|_| can_remember) else {
            self.region.header.missed.fetch_or(missed::SITES, Relaxed);
            return 0;
        };
        for (cell, byte) in room.iter().zip(text) {
            cell.store(*byte, Relaxed);
        }
        self.text_used += room.len();
        self.texts.insert(text.into(), place as u32);
        place as u32
    }

    /// Like `text`, but only so many different ones are kept.
    pub fn message(&mut self, message: &[u8]) -> u32 {
        if !self.texts.contains_key(message) {
            if self.messages == MESSAGES {
                self.region.header.missed.fetch_or(missed::REASONS, Relaxed);
                return 0;
            }
            self.messages += 1;
        }
        self.text(message)
    }

    pub fn executable(&mut self) -> u32 {
        self.text(&executable_path())
    }

    fn node(&mut self, fields: [u32; 4]) -> Option<u32> {
        if let Some(node) = self.nodes.get(&fields) {
            return Some(*node);
        }
        let number = self.nodes.len() + 1;
        let can_remember = self.nodes.try_reserve(1).is_ok();
        let Some(node) = self.region.nodes.get(number).filter(|_| can_remember) else {
            self.region.header.missed.fetch_or(missed::SITES, Relaxed);
            return None;
        };
        for (cell, value) in [&node.caller, &node.file, &node.function, &node.position].into_iter().zip(fields) {
            cell.store(value, Release);
        }
        self.nodes.insert(fields, number as u32);
        Some(number as u32)
    }

    /// The fields of the node for a return address. Generated code has no object.
    fn locate(&self, caller: u32, address: usize) -> [u32; 4] {
        match self.objects.iter().find(|listed| listed.object.has_code(address)) {
            Some(listed) => [caller, listed.file, listed.stamp, address.wrapping_sub(listed.object.bias) as u32],
            None => [caller, 0, 0, 0],
        }
    }

    /// Readers are told of each object that is new. One that was listed `before` keeps the stamp that it got then.
    fn list(&mut self, object: Object, before: &[Listed]) -> Listed {
        let known = self.text_used;
        let path = path_of(&object);
        let file = self.text(&path);
        let earlier = before.iter().find(|old| old.file == file && old.object.is_like(&object));
        let stamp = object.build_id.or(earlier.map(|old| old.stamp)).unwrap_or_else(|| stamp_of_file(&object, &path));
        let count = self.region.used_objects().len();
        if (file as usize >= known || count == 0)
            && let Some(slot) = self.region.objects.get(count)
        {
            slot.store(file, Relaxed);
            self.region.header.objects.store(count as u64 + 1, Release);
        }
        Listed { object, file, stamp }
    }

    pub fn list_objects(&mut self) {
        let loads = elf::count_loads();
        if std::mem::replace(&mut self.loads, loads) == loads {
            return;
        }
        let before = std::mem::take(&mut self.objects);
        elf::visit(|object| {
            if object.is_named("_greenlet") {
                self.region.header.greenlets.store(1, Relaxed);
            }
            if self.objects.try_reserve(1).is_ok() {
                let listed = self.list(object, &before);
                self.objects.push(listed);
            }
        });
    }

    /// The innermost frame's node, or 0 if there is no room left.
    pub fn native(&mut self, path: &[Return]) -> u32 {
        self.list_objects();
        let mut caller = 0;
        for frame in path.iter().rev() {
            let Some(node) = self.node(self.locate(caller, frame.address - 1)) else { return 0 };
            caller = node;
        }
        caller
    }

    /// The node of a stack that has one frame, somewhere in this file.
    pub fn object(&mut self, path: &[u8]) -> u32 {
        let file = self.text(path);
        self.node([0, file, 0, 0]).unwrap_or(0)
    }

    pub fn python(&mut self, frames: &[python::Frame]) -> u32 {
        let mut caller = 0;
        for frame in frames.iter().rev() {
            if frame.file.contains("/_pytest/") {
                self.region.header.pytest.store(1, Relaxed);
            }
            let file = self.text(frame.file.as_bytes());
            let function = self.text(frame.function.as_bytes());
            let Some(node) = self.node([caller, file, function, frame.line]) else { return 0 };
            caller = node;
        }
        caller
    }
}
