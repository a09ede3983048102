//! Writes call stacks into the region, each frame and each string once. Symbols are resolved outside.

use crate::elf::{self, Object};
use crate::hash::Map;
use crate::python;
use crate::unwind::Return;
use crate::wire::Region;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::{Relaxed, Release};

const LONGEST_TEXT: usize = 4096;

fn mapped_file(address: usize) -> Option<Vec<u8>> {
    std::fs::read("/proc/self/maps").ok()?.split(|byte| *byte == b'\n').find_map(|line| {
        let mut bounds = line
            .split(|byte| b"- ".contains(byte))
            .map(|hex| usize::from_str_radix(std::str::from_utf8(hex).ok()?, 16).ok());
        (bounds.next()??..bounds.next()??)
            .contains(&address)
            .then(|| line.iter().copied().skip_while(|byte| *byte != b'/').collect())
    })
}

pub struct Interner {
    region: &'static Region,
    texts: Map<Box<[u8]>, u32>,
    text_used: usize,
    nodes: Map<[u32; 4], u32>,
    /// The loaded objects, each with its path's place in the text once that was needed.
    objects: Vec<(Object, Option<u32>)>,
    objects_edition: Option<u64>,
}

impl Interner {
    pub fn new(region: &'static Region) -> Interner {
        Interner {
            region,
            texts: Map::default(),
            text_used: 1,
            nodes: Map::default(),
            objects: Vec::new(),
            objects_edition: None,
        }
    }

    /// The string's place, or 0 if there is no room left.
    pub fn text(&mut self, text: &[u8]) -> u32 {
        let text = text.get(..LONGEST_TEXT).unwrap_or(text);
        if let Some(place) = self.texts.get(text) {
            return *place;
        }
        let place = self.text_used;
        let Some(room) = self.region.text.get(place..=place + text.len()) else { return 0 };
        room.iter().zip(text).for_each(|(cell, byte)| cell.store(*byte, Relaxed));
        self.text_used += room.len();
        self.texts.insert(text.into(), place as u32);
        place as u32
    }

    pub fn executable(&mut self) -> u32 {
        self.text(std::fs::read_link("/proc/self/exe").unwrap_or_default().as_os_str().as_bytes())
    }

    fn node(&mut self, fields: [u32; 4]) -> Option<u32> {
        if let Some(node) = self.nodes.get(&fields) {
            return Some(*node);
        }
        let number = self.nodes.len() + 1;
        let node = self.region.nodes.get(number)?;
        for (cell, value) in [&node.caller, &node.file, &node.function, &node.position].into_iter().zip(fields) {
            cell.store(value, Release);
        }
        self.nodes.insert(fields, number as u32);
        Some(number as u32)
    }

    /// The object that holds an address, and the address within it. Generated code has none.
    fn locate(&mut self, address: usize) -> (u32, u32) {
        let Some(at) = self.objects.iter().position(|(object, _)| object.has_code(address)) else { return (0, 0) };
        let (object, known) = &self.objects[at];
        let position = address.wrapping_sub(object.bias) as u32;
        if let Some(file) = known {
            return (*file, position);
        }
        let file = match object.path.clone() {
            path if path.is_empty() => self.executable(),
            path if path.starts_with(b"/") => self.text(&path),
            // The directory that a relative path started from may have changed since.
            path => self.text(&mapped_file(address).unwrap_or(path)),
        };
        self.objects[at].1 = Some(file);
        (file, position)
    }

    /// The innermost frame's node, or 0 if there is no room left.
    pub fn native(&mut self, path: &[Return]) -> u32 {
        let edition = Some(elf::edition());
        if self.objects_edition != edition {
            self.objects.clear();
            elf::visit(|object| self.objects.push((object, None)));
            self.objects_edition = edition;
            if self.objects.iter().any(|(object, _)| object.file_name().starts_with(b"_greenlet")) {
                self.region.header.greenlets.store(1, Relaxed);
            }
        }
        let add = |caller, frame: &Return| {
            let (file, position) = self.locate(frame.address - 1);
            self.node([caller, file, 0, position])
        };
        path.iter().rev().try_fold(0, add).unwrap_or(0)
    }

    pub fn python(&mut self, frames: &[python::Frame]) -> u32 {
        let add = |caller, frame: &python::Frame| {
            let (file, function) = (self.text(frame.file.as_bytes()), self.text(frame.function.as_bytes()));
            self.node([caller, file, function, frame.line])
        };
        frames.iter().rev().try_fold(0, add).unwrap_or(0)
    }
}
