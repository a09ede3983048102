//! Frames with their function names, files, lines and source text. Each is resolved once.

use super::object_file::ObjectFile;
use super::owner::Part;
use super::program::Program;
use super::sources::{Sources, Version, shown};
use super::{NativeFrame, PythonFrame};
use crate::event::{Frame, calls};
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Past this many frames or open objects, the caches start over.
const REMEMBERED_FRAMES: usize = 200_000;
const OPEN_OBJECTS: usize = 256;
/// Code that is compiled into the user's objects without being theirs.
const BORROWED_SOURCES: [&str; 7] =
    ["/usr/include/", "/include/c++/", "/lib/gcc/", "/rustc/", "/include/cuda", "/include/crt/", "tmpxft_"];

/// One build of an object: its path, the agent's stamp, and if there is no stamp what is at that path now.
type Build = (PathBuf, u32, Option<Version>);

/// A notebook's cell, which is compiled as a file that does not exist.
pub struct Cell {
    pub number: u32,
    pub text: String,
    /// How many of its lines come before the code that was compiled, as `%%time` does.
    pub skipped_lines: u32,
}

#[derive(Default)]
pub struct Symbols {
    objects: HashMap<Build, Option<ObjectFile>>,
    native: HashMap<(Build, u32), Vec<Arc<Frame>>>,
    python: HashSet<Arc<Frame>>,
    sources: Sources,
    /// By the files that they are compiled as.
    pub cells: HashMap<String, Cell>,
}

fn build_of(program: &Program, frame: &NativeFrame) -> Build {
    let path = program.locate(Path::new(OsStr::from_bytes(&frame.object)));
    let version = if frame.stamp == 0 { Version::of(&path) } else { None };
    (path, frame.stamp, version)
}

impl Symbols {
    fn object(&mut self, build: Build, part: &Part) -> Option<&ObjectFile> {
        if self.objects.len() >= OPEN_OBJECTS {
            self.objects.clear();
        }
        let with_lines = matches!(part, Part::Owner(..) | Part::Extension(_));
        let open = |(path, stamp, _): &Build| ObjectFile::open(path, *stamp, with_lines);
        self.objects.entry(build).or_insert_with_key(open).as_ref()
    }

    /// Whether the frame's object takes this function from another.
    pub fn imports(&mut self, program: &Program, frame: &NativeFrame, part: &Part, function: &str) -> bool {
        let Some(object) = self.object(build_of(program, frame), part) else { return false };
        object.cuda_imports.iter().any(|name| name == function)
    }

    /// Whether the frame's object poses as the driver, and was not called here through a function of its own.
    pub fn is_driver_shim(&mut self, program: &Program, entry: &NativeFrame, part: &Part) -> bool {
        let Some(object) = self.object(build_of(program, entry), part) else { return false };
        let is_drivers = |name: &String| !name.starts_with("cuda") && calls::find(name).is_some();
        object.cuda_exports.iter().any(is_drivers) && !object.is_in_own_export(entry.address.into())
    }

    pub fn native(&mut self, program: &Program, native: &NativeFrame, part: &Part) -> Vec<Arc<Frame>> {
        if self.native.len() >= REMEMBERED_FRAMES {
            self.native.clear();
        }
        let key = (build_of(program, native), native.address);
        if let Some(frames) = self.native.get(&key) {
            return frames.clone();
        }
        let mut resolved = vec![Frame::default()];
        let mut loaded = program.started;
        if let Some(object) = self.object(key.0.clone(), part) {
            resolved = object.frames_at(native.address.into());
            // A plug-in may have been written and built since the program started.
            loaded = loaded.max(object.version.changed);
        }
        let mut frames = Vec::new();
        for mut frame in resolved {
            if !native.object.is_empty() {
                frame.module = Some(String::from_utf8_lossy(&native.object).into());
            }
            if let Some(file) = &frame.file
                && let Some(line) = frame.line
                && part.is_users()
                && !BORROWED_SOURCES.iter().any(|mark| file.contains(mark))
            {
                frame.user = true;
                frame.source = self.sources.line(program.locate(Path::new(&**file)), line, loaded);
            }
            frames.push(Arc::new(frame));
        }
        self.native.insert(key, frames.clone());
        frames
    }

    pub fn python(&mut self, program: &Program, python: &PythonFrame, user: bool) -> Arc<Frame> {
        let mut frame = Frame {
            function: Some(python.function.as_str().into()),
            file: Some(python.file.as_str().into()),
            line: (python.line > 0).then_some(python.line),
            user,
            ..Frame::default()
        };
        if let Some(cell) = self.cells.get(&python.file) {
            frame.file = Some(format!("Cell In[{}]", cell.number).into());
            if let Some(line) = &mut frame.line {
                *line = line.saturating_add(cell.skipped_lines);
                frame.source = cell.text.lines().nth(*line as usize - 1).map(|text| shown(text).into());
            }
        } else if user {
            frame.source = self.sources.line(program.locate(Path::new(&python.file)), python.line, program.started);
        }
        // Equal frames are shared, so that a trace holds each once.
        if let Some(known) = self.python.get(&frame) {
            return known.clone();
        }
        if self.python.len() >= REMEMBERED_FRAMES {
            self.python.clear();
        }
        let frame = Arc::new(frame);
        self.python.insert(frame.clone());
        frame
    }
}
