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
/// Past this many frames or source files, the caches start over.
const REMEMBERED: (usize, usize) = (200_000, 64);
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
}

#[derive(Default)]
struct Sources(HashMap<PathBuf, Vec<String>>);

/// The watched process chose the path, and opening a pipe or a device could block for ever.
fn file_size(path: &Path) -> Option<u64> {
    std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file).map(|metadata| metadata.len())
}

impl Sources {
    fn line(&mut self, program: &Program, file: &str, line: u32) -> Option<Name> {
        // A path is taken for source only by its ending, so that no other file can end up in a trace.
        let ending = Path::new(file).extension()?.to_str()?;
        if !["py", "pyx", "c", "cc", "cpp", "cxx", "cu", "h", "hh", "hpp", "cuh", "rs", "f90"].contains(&ending) {
            return None;
        }
        if self.0.len() >= REMEMBERED.1 {
            self.0.clear();
        }
        let lines = self.0.entry(program.locate(Path::new(file))).or_insert_with_key(|path| {
            let bytes = file_size(path).filter(|size| *size <= LARGEST_SOURCE).and_then(|_| std::fs::read(path).ok());
            String::from_utf8_lossy(&bytes.unwrap_or_default())
                .lines()
                .map(|line| text::shorten(line.trim(), 160).into_owned())
                .collect()
        });
        Some(lines.get(line.checked_sub(1)? as usize)?.as_str().into())
    }
}

fn function_name(name: &str) -> Name {
    text::shorten(&addr2line::demangle_auto(name.into(), None), 200).into()
}

/// One frame, or several where functions were inlined. Debug information is read only if `detailed`.
fn resolve(loader: &Loader, address: u64, detailed: bool) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut found = detailed.then(|| loader.find_frames(address).ok()).flatten();
    while let Some(Ok(Some(frame))) = found.as_mut().map(|found| found.next()) {
        let (file, line) =
            frame.location.map_or((None, None), |location| (location.file.map(Name::from), location.line));
        let function = frame.function.and_then(|function| function.raw_name().ok().map(|name| function_name(&name)));
        frames.push(Frame { function, file, line, ..Frame::default() });
    }
    if frames.is_empty() {
        frames.push(Frame::default());
    }
    if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.is_none()) {
        outermost.function = loader.find_symbol(address).map(function_name);
    }
    frames
}

/// The CUDA functions that the object at `path` takes from others.
fn cuda_imports(path: &Path) -> Option<Vec<String>> {
    let file = ReadCache::new(file_size(path).and_then(|_| std::fs::File::open(path).ok())?);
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
        if self.native.len() >= REMEMBERED.0 {
            self.native.clear();
            self.objects.clear();
            self.imports.clear();
        }
        let path = program.locate(Path::new(OsStr::from_bytes(object)));
        let frames = self.native.entry((path, address)).or_insert_with_key(|(path, _)| {
            let loader = self
                .objects
                .entry(path.clone())
                .or_insert_with(|| file_size(path).and_then(|_| Loader::new(path).ok()));
            let detailed = matches!(part, Part::Owner(..) | Part::Extension(_));
            let frames = loader
                .as_ref()
                .map_or_else(|| vec![Frame::default()], |loader| resolve(loader, address.into(), detailed));
            let module = (!object.is_empty()).then(|| Name::from(String::from_utf8_lossy(object)));
            let complete = |frame: Frame| {
                let own =
                    frame.file.as_deref().zip(frame.line).filter(|(file, _)| {
                        part.is_users() && !BORROWED_SOURCES.iter().any(|mark| file.contains(mark))
                    });
                let (user, source) =
                    (own.is_some(), own.and_then(|(file, line)| self.sources.line(program, file, line)));
                Arc::new(Frame { module: module.clone(), user, source, ..frame })
            };
            frames.into_iter().map(complete).collect()
        });
        frames.clone()
    }

    pub fn python(&mut self, program: &Program, file: &str, function: &str, line: u32, user: bool) -> Arc<Frame> {
        if self.python.len() >= REMEMBERED.0 {
            self.python.clear();
        }
        let frame = self.python.entry((file.to_owned(), function.to_owned(), line)).or_insert_with(|| {
            let source = user.then(|| self.sources.line(program, file, line)).flatten();
            Arc::new(Frame {
                function: Some(function.into()),
                file: Some(file.into()),
                line: Some(line).filter(|line| *line > 0),
                module: None,
                source,
                user,
            })
        });
        frame.clone()
    }
}
