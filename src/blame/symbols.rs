//! Function names, files, lines and source text, read from the files that a process loaded.

use super::owner::{Part, Program};
use crate::event::{Frame, Name};
use crate::text;
use addr2line::Loader;
use object::{Object, ObjectSymbol, ReadCache};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const LARGEST_SOURCE: u64 = 4 << 20;
const LONGEST_LINE: usize = 160;
const LONGEST_FUNCTION: usize = 200;
/// Past this many frames or source files, the caches start over.
const REMEMBERED_FRAMES: usize = 200_000;
const REMEMBERED_SOURCES: usize = 64;
/// Code that is compiled into the user's objects without being theirs.
const BORROWED_SOURCES: [&str; 7] =
    ["/usr/include/", "/include/c++/", "/lib/gcc/", "/rustc/", "/include/cuda", "/include/crt/", "tmpxft_"];

#[derive(Default)]
pub struct Symbols {
    objects: HashMap<PathBuf, Option<Loader>>,
    imports: HashMap<PathBuf, Vec<String>>,
    native: HashMap<(PathBuf, u32), Vec<Arc<Frame>>>,
    python: HashMap<(String, String, u32), Arc<Frame>>,
    sources: Sources,
    /// A notebook's cells, by the files that they are compiled as: each one's number and text.
    pub cells: HashMap<String, (u32, String)>,
}

#[derive(Default)]
struct Sources(HashMap<PathBuf, Vec<String>>);

/// The watched process chose the path, and opening a pipe or a device could block for ever.
fn file_size(path: &Path) -> Option<u64> {
    let metadata = std::fs::metadata(path).ok()?;
    metadata.is_file().then_some(metadata.len())
}

fn shown(line: &str) -> String {
    text::shorten(line.trim(), LONGEST_LINE).into_owned()
}

fn source_lines(path: &Path) -> Option<Vec<String>> {
    if file_size(path)? > LARGEST_SOURCE {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).lines().map(shown).collect())
}

fn load_object(path: &Path) -> Option<Loader> {
    file_size(path)?;
    Loader::new(path).ok()
}

impl Sources {
    fn line(&mut self, program: &Program, file: &str, line: u32) -> Option<Name> {
        // A path is taken for source only by its ending, so that no other file can end up in a trace.
        let ending = Path::new(file).extension()?.to_str()?;
        if !["py", "pyx", "c", "cc", "cpp", "cxx", "cu", "h", "hh", "hpp", "cuh", "rs", "f90"].contains(&ending) {
            return None;
        }
        if self.0.len() >= REMEMBERED_SOURCES {
            self.0.clear();
        }
        let lines = self
            .0
            .entry(program.locate(Path::new(file)))
            .or_insert_with_key(|path| source_lines(path).unwrap_or_default());
        Some(lines.get(line.checked_sub(1)? as usize)?.as_str().into())
    }
}

fn function_name(name: &str) -> Name {
    text::shorten(&addr2line::demangle_auto(name.into(), None), LONGEST_FUNCTION).into()
}

/// One frame, or several where functions were inlined. Debug information is read only if `detailed`.
fn resolve(loader: &Loader, address: u64, detailed: bool) -> Vec<Frame> {
    let mut frames = Vec::new();
    if detailed && let Ok(mut found) = loader.find_frames(address) {
        while let Ok(Some(inlined)) = found.next() {
            let mut frame = Frame::default();
            if let Some(location) = inlined.location {
                (frame.file, frame.line) = (location.file.map(Name::from), location.line);
            }
            if let Some(function) = inlined.function
                && let Ok(name) = function.raw_name()
            {
                frame.function = Some(function_name(&name));
            }
            frames.push(frame);
        }
    }
    let mut outermost = frames.pop().unwrap_or_default();
    if outermost.function.is_none() {
        outermost.function = loader.find_symbol(address).map(function_name);
    }
    frames.push(outermost);
    frames
}

/// The CUDA functions that the object at `path` takes from others.
fn cuda_imports(path: &Path) -> Option<Vec<String>> {
    file_size(path)?;
    let file = ReadCache::new(std::fs::File::open(path).ok()?);
    let object = object::File::parse(&file).ok()?;
    let names = object.dynamic_symbols().filter(ObjectSymbol::is_undefined).filter_map(|symbol| symbol.name().ok());
    Some(names.filter(|name| name.starts_with("cu")).map(str::to_owned).collect())
}

impl Symbols {
    pub fn imports(&mut self, program: &Program, object: &str, function: &str) -> bool {
        let path = program.locate(Path::new(object));
        let imports = self.imports.entry(path).or_insert_with_key(|path| cuda_imports(path).unwrap_or_default());
        imports.iter().any(|name| name == function)
    }

    pub fn native(&mut self, program: &Program, object: &[u8], address: u32, part: &Part) -> Vec<Arc<Frame>> {
        if self.native.len() >= REMEMBERED_FRAMES {
            self.native.clear();
            self.objects.clear();
            self.imports.clear();
        }
        let key = (program.locate(Path::new(OsStr::from_bytes(object))), address);
        if let Some(frames) = self.native.get(&key) {
            return frames.clone();
        }
        let resolved = match self.objects.entry(key.0.clone()).or_insert_with_key(|path| load_object(path)) {
            Some(loader) => resolve(loader, address.into(), matches!(part, Part::Owner(..) | Part::Extension(_))),
            None => vec![Frame::default()],
        };
        let mut frames = Vec::new();
        for mut frame in resolved {
            if !object.is_empty() {
                frame.module = Some(String::from_utf8_lossy(object).into());
            }
            if let (Some(file), Some(line)) = (&frame.file, frame.line)
                && part.is_users()
                && !BORROWED_SOURCES.iter().any(|mark| file.contains(mark))
            {
                frame.user = true;
                frame.source = self.sources.line(program, file, line);
            }
            frames.push(Arc::new(frame));
        }
        self.native.insert(key, frames.clone());
        frames
    }

    pub fn python(&mut self, program: &Program, file: &str, function: &str, line: u32, user: bool) -> Arc<Frame> {
        if self.python.len() >= REMEMBERED_FRAMES {
            self.python.clear();
        }
        let frame = self.python.entry((file.to_owned(), function.to_owned(), line)).or_insert_with(|| {
            let (file, source) = match self.cells.get(file) {
                Some((number, text)) => (
                    format!("Cell In[{number}]").into(),
                    text.lines().nth((line as usize).wrapping_sub(1)).map(|line| shown(line).into()),
                ),
                None => (file.into(), if user { self.sources.line(program, file, line) } else { None }),
            };
            Arc::new(Frame {
                function: Some(function.into()),
                file: Some(file),
                line: (line > 0).then_some(line),
                module: None,
                source,
                user,
            })
        });
        frame.clone()
    }
}
