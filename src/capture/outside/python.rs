//! Another process's Python threads. Nothing is locked, so it works while a thread holds the GIL for ever.

use super::attribute::{Attributes, Dicts};
use super::memory::Remote;
use crate::blame::under_root;
use crate::capture::procfs::{self, Mapping};
use crate::event::Pid;
use crate::event::python::{Frame, Objects, Reader, layout};
use crate::event::wait::PythonThread;
use object::{Object, ObjectSegment, ObjectSymbol, ReadCache};
use std::collections::HashMap;
use std::ops::Range;

const MOST_THREADS: usize = 4096;
/// In the C library's block for a thread: its number, and how far to look for the function that it was started with.
const TID: usize = 720;
const BLOCK_WORDS: usize = 288;
const ACTIVE: i32 = 1 << 4;
const FINAL_RELEASE: i32 = 0xf0;
/// From 3.13 the runtime begins with a table of offsets. These are the places of two of them.
const OFFSET_OF_INTERPRETERS: usize = 40;
const OFFSET_OF_THREADS: usize = 72;
const WANTED: [&str; 8] = [
    "_PyRuntime",
    "Py_Version",
    "PyCode_Type",
    "PyUnicode_Type",
    "PyModule_AddObjectRef",
    "_PyEval_EvalFrameDefault",
    "_Py_MergeZeroLocalRefcount",
    "_Py_NegativeRefcount",
];

/// Where it says who holds the GIL.
#[derive(Clone, Copy)]
enum Gil {
    /// The runtime points to that thread's state here.
    Current(usize),
    /// Each state has its flags here.
    Status(usize),
    None,
}

pub struct Interpreter {
    objects: Objects,
    runtime: usize,
    /// From the runtime to its interpreter, from that to its first thread state, and from a state to its thread.
    interpreters: usize,
    threads: usize,
    thread_id: usize,
    /// From a frame to its first local variable.
    locals: usize,
    gil: Gil,
    dicts: Dicts,
    pub eval_loop: Range<u64>,
}

#[derive(Clone, PartialEq)]
pub struct Thread {
    /// In the process's own PID namespace.
    pub tid: u32,
    pub about: PythonThread,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

fn symbols(pid: Pid, start: &Mapping) -> Option<HashMap<&'static str, Range<u64>>> {
    let path = under_root(Some(&procfs::path(pid, "root")), &start.path);
    if !path.is_file() {
        return None;
    }
    let cache = ReadCache::new(std::fs::File::open(path).ok()?);
    let object = object::File::parse(&cache).ok()?;
    let bias = start.range.start.checked_sub(object.segments().next()?.address() & !0xfff)?;
    let mut found = HashMap::new();
    for symbol in object.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
        if let Some(name) = WANTED.iter().find(|wanted| Ok(**wanted) == symbol.name()) {
            let address = bias.wrapping_add(symbol.address());
            found.insert(*name, address..address.wrapping_add(symbol.size()));
        }
    }
    found.contains_key("_PyEval_EvalFrameDefault").then_some(found)
}

/// Whether the driver started the thread with this block.
pub fn is_drivers_thread(memory: &Remote, block: u64, driver: &[Range<u64>]) -> bool {
    memory.words(block, BLOCK_WORDS).iter().any(|word| driver.iter().any(|code| code.contains(word)))
}

impl Interpreter {
    /// None if the process runs no release build of a version that we know.
    pub fn find(pid: Pid, memory: &Remote, mappings: &[Mapping]) -> Option<Interpreter> {
        let program = std::fs::read_link(procfs::path(pid, "exe")).ok()?;
        let holders = mappings.iter().filter(|it| it.offset == 0 && (it.path == program || it.is_named("libpython")));
        let found = holders.filter_map(|start| symbols(pid, start)).next()?;
        let address = |name: &str| Some(found.get(name)?.start as usize);
        let minor = match address("Py_Version") {
            Some(place) => {
                let version = *memory.words(place as u64, 1).first()? as i32;
                let major = version >> 24;
                let minor = version >> 16 & 0xff;
                let level = version & 0xf0;
                if major != 3 || level != FINAL_RELEASE {
                    return None;
                }
                minor as u32
            }
            // `Py_Version` came with 3.11, and this function with 3.10.
            None if found.contains_key("PyModule_AddObjectRef") => 10,
            None => return None,
        };
        let is_free_threaded = found.contains_key("_Py_MergeZeroLocalRefcount");
        let is_debug_build = found.contains_key("_Py_NegativeRefcount");
        if is_debug_build {
            return None;
        }
        let layout = layout::of(minor, is_free_threaded)?;
        let runtime = address("_PyRuntime")?;
        let listed = |place: usize| Some(*memory.words((runtime + place) as u64, 1).first()? as usize);
        let (interpreters, threads, thread_id, locals, gil) = match minor {
            10 => (32, 8, 176, 352, Gil::Current(568)),
            11 => (40, 16, 152, 72, Gil::Current(576)),
            12 => (40, 72, 136, 72, Gil::Status(24)),
            _ => (
                listed(OFFSET_OF_INTERPRETERS)?,
                listed(OFFSET_OF_THREADS)?,
                if minor < 15 { 152 } else { 176 },
                if minor < 14 { 72 } else { 80 },
                if is_free_threaded { Gil::None } else { Gil::Status(32) },
            ),
        };
        Some(Interpreter {
            objects: Objects { layout, code_type: address("PyCode_Type")?, string_type: address("PyUnicode_Type")? },
            runtime,
            interpreters,
            threads,
            thread_id,
            locals,
            gil,
            dicts: Dicts::of(minor, is_free_threaded),
            eval_loop: found.get("_PyEval_EvalFrameDefault")?.clone(),
        })
    }

    pub(super) fn attributes<'a>(&'a self, memory: &'a Remote) -> Attributes<'a> {
        Attributes { python: Reader { python: &self.objects, memory }, dicts: self.dicts }
    }

    fn states<'a>(&self, reader: Reader<'a, &'a Remote>) -> impl Iterator<Item = usize> + 'a {
        let interpreter = reader.word(self.runtime.wrapping_add(self.interpreters));
        let first = reader.word(interpreter.wrapping_add(self.threads));
        let states =
            std::iter::successors(Some(first), move |state| Some(reader.word(state.wrapping_add(layout::NEXT_THREAD))));
        states.take_while(|state| *state != 0).take(MOST_THREADS)
    }

    /// The first argument of a function that some thread is running.
    pub(super) fn self_in(&self, memory: &Remote, file: &str, function: &str) -> Option<usize> {
        let reader = Reader { python: &self.objects, memory };
        let mut found = None;
        for state in self.states(reader) {
            reader.walk(state, |frame, code, offset| {
                let described = reader.describe(code, offset);
                if described.function == function && described.file.ends_with(file) {
                    found = Some(reader.word(frame + self.locals) & !layout::TAG);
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
        let thread = reader.word(frame + self.locals) & !layout::TAG;
        Some(reader.string(self.attributes(reader.memory).find(thread, "_name")?)).filter(|name| !name.is_empty())
    }

    /// `main` is the main thread's number, and `driver` the driver's code.
    pub fn threads(&self, memory: &Remote, main: u32, driver: &[Range<u64>], with_frames: bool) -> Vec<Thread> {
        let reader = Reader { python: &self.objects, memory };
        let mut threads = Vec::new();
        for state in self.states(reader) {
            let block = reader.word(state.wrapping_add(self.thread_id));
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
            let holds_gil = match self.gil {
                _ if !with_frames => false,
                Gil::Current(place) => reader.word(self.runtime + place) == state,
                Gil::Status(place) => reader.int(state.wrapping_add(place)) & ACTIVE != 0,
                Gil::None => false,
            };
            let is_drivers = name.is_none() && is_drivers_thread(memory, block as u64, driver);
            let about = PythonThread { name: name.map(Into::into), holds_gil, is_drivers };
            threads.push(Thread { tid: tid as u32, about, frames });
        }
        threads
    }
}
