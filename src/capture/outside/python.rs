//! Another process's Python threads. Nothing is locked, so it works while a thread holds the GIL for ever.

use super::attribute::{Attributes, Dicts};
use super::memory::Remote;
use crate::blame::under_root;
use crate::capture::procfs::{self, Mapping};
use crate::event::Pid;
use crate::event::python::detect::{self, Build, Release};
use crate::event::python::layout::{self, Gil};
use crate::event::python::{Frame, Objects, Reader};
use crate::event::wait::PythonThread;
use object::{Object, ObjectSegment, ObjectSymbol, ReadCache};
use std::collections::HashMap;
use std::ffi::CStr;
use std::ops::Range;

const MOST_THREADS: usize = 4096;
/// The C library keeps a thread's id at this offset in its control block.
const TID: usize = 720;
/// The function that a thread was started with lies within this many words of its control block.
const BLOCK_WORDS: usize = 288;

pub struct Interpreter {
    objects: Objects,
    runtime: usize,
    offsets: layout::Threads,
    dicts: Dicts,
    pub eval_loop: Range<u64>,
}

#[derive(Clone, PartialEq)]
pub struct Thread {
    /// The id is the one in the process's own PID namespace.
    pub tid: u32,
    pub about: PythonThread,
    /// The innermost frame comes first.
    pub frames: Vec<Frame>,
}

/// Finds the interpreter's symbols in the object that is mapped at `start`. Returns None if it holds no interpreter.
fn symbols(pid: Pid, start: &Mapping) -> Option<HashMap<&'static CStr, Range<usize>>> {
    let path = under_root(Some(&procfs::path(pid, "root")), &start.path);
    if !path.is_file() {
        return None;
    }
    let cache = ReadCache::new(std::fs::File::open(path).ok()?);
    let object = object::File::parse(&cache).ok()?;
    let bias = start.range.start.checked_sub(object.segments().next()?.address() & !0xfff)?;
    let mut found = HashMap::new();
    for symbol in object.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
        if let Some(name) = detect::SYMBOLS.into_iter().find(|wanted| Ok(wanted.to_bytes()) == symbol.name_bytes()) {
            let address = bias.wrapping_add(symbol.address()) as usize;
            found.insert(name, address..address.wrapping_add(symbol.size() as usize));
        }
    }
    found.contains_key(detect::EVAL_LOOP).then_some(found)
}

/// Whether the driver started the thread with this block.
pub fn is_drivers_thread(memory: &Remote, block: u64, driver: &[Range<u64>]) -> bool {
    memory.words(block, BLOCK_WORDS).iter().any(|word| driver.iter().any(|code| code.contains(word)))
}

impl Interpreter {
    /// Returns None if the process runs no release build of a version that we know.
    pub fn find(pid: Pid, memory: &Remote, mappings: &[Mapping]) -> Option<Interpreter> {
        let program = std::fs::read_link(procfs::path(pid, "exe")).ok()?;
        let holders = mappings.iter().filter(|it| it.offset == 0 && (it.path == program || it.is_named("libpython")));
        let found = holders.filter_map(|start| symbols(pid, start)).next()?;
        let lookup = |name: &CStr| found.get(name).cloned();
        let word_at = |address: usize| Some(*memory.words(address as u64, 1).first()? as usize);
        let build = Build::detect(Release::from_symbols(&lookup, word_at)?, &lookup)?;
        Some(Interpreter {
            offsets: layout::threads(build.minor, build.is_free_threaded, |offset| word_at(build.runtime + offset))?,
            dicts: Dicts::of(build.minor, build.is_free_threaded),
            objects: build.objects,
            runtime: build.runtime,
            eval_loop: build.eval_loop.start as u64..build.eval_loop.end as u64,
        })
    }

    pub(super) fn attributes<'a>(&'a self, memory: &'a Remote) -> Attributes<'a> {
        Attributes { python: Reader { python: &self.objects, memory }, dicts: self.dicts }
    }

    fn states<'a>(&self, reader: Reader<'a, &'a Remote>) -> impl Iterator<Item = usize> + 'a {
        let interpreter = reader.word(self.runtime.wrapping_add(self.offsets.first_interpreter));
        let first = reader.word(interpreter.wrapping_add(self.offsets.first_state));
        let states =
            std::iter::successors(Some(first), move |state| Some(reader.word(state.wrapping_add(layout::NEXT_THREAD))));
        states.take_while(|state| *state != 0).take(MOST_THREADS)
    }

    /// Finds a thread that is running this method, and returns the address of its `self`.
    pub(super) fn self_in(&self, memory: &Remote, file: &str, function: &str) -> Option<usize> {
        let reader = Reader { python: &self.objects, memory };
        let mut found = None;
        for state in self.states(reader) {
            reader.walk(state, |frame, code, offset| {
                let described = reader.describe(code, offset);
                if described.function == function && described.file.ends_with(file) {
                    found = Some(reader.word(frame + self.offsets.locals) & !layout::TAG);
                }
            });
        }
        found
    }

    /// `threading` runs each of its threads from `_bootstrap`, whose `self` has the name.
    fn name(&self, reader: Reader<'_, &Remote>, outermost: Option<(usize, usize, usize)>) -> Option<String> {
        let (frame, code, offset) = outermost?;
        let described = reader.describe(code, offset);
        if described.function != "_bootstrap" || !described.file.contains("threading") {
            return None;
        }
        let thread = reader.word(frame + self.offsets.locals) & !layout::TAG;
        Some(reader.string(self.attributes(reader.memory).find(thread, "_name")?)).filter(|name| !name.is_empty())
    }

    /// `main` is the main thread's number, and `driver` the driver's code.
    pub fn threads(&self, memory: &Remote, main: u32, driver: &[Range<u64>], with_frames: bool) -> Vec<Thread> {
        let reader = Reader { python: &self.objects, memory };
        let mut threads = Vec::new();
        for state in self.states(reader) {
            let block = reader.word(state.wrapping_add(self.offsets.thread_id));
            let tid @ 1.. = reader.int(block.wrapping_add(TID)) else { continue };
            let mut frames = Vec::new();
            let mut outermost = None;
            reader.walk(state, |frame, code, offset| {
                outermost = Some((frame, code, offset));
                if with_frames {
                    frames.push(reader.describe(code, offset));
                }
            });
            let name = if tid as u32 == main { Some("MainThread".to_owned()) } else { self.name(reader, outermost) };
            let holds_gil = match self.offsets.gil {
                _ if !with_frames => false,
                Gil::Current(place) => reader.word(self.runtime + place) == state,
                Gil::Status(place) => reader.int(state.wrapping_add(place)) & layout::HOLDS_GIL != 0,
                Gil::None => false,
            };
            let is_drivers = name.is_none() && is_drivers_thread(memory, block as u64, driver);
            let about = PythonThread { name: name.map(Into::into), holds_gil, is_drivers };
            threads.push(Thread { tid: tid as u32, about, frames });
        }
        threads
    }
}
