//! The calling thread's Python frames, for CPython 3.10 to 3.15.
//!
//! A thread's frames cannot change while it is inside a driver call, so they are read without the
//! GIL. Only interpreter functions that merely read are called.

mod layout;
mod lines;
mod reader;

use crate::hash::mix;
use crate::platform::{process, threads};
use layout::Layout;
use reader::Reader;
use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::OnceLock;

struct Interpreter {
    layout: Layout,
    is_initialised: extern "C" fn() -> c_int,
    thread_state: extern "C" fn() -> usize,
    code_type: usize,
    string_type: usize,
    eval_loop: Range<usize>,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

pub struct Frame {
    pub file: String,
    pub function: String,
    pub line: u32,
}

fn locate() -> Option<Interpreter> {
    let symbol = |name: &CStr| Some(process::global(name)?.start);
    // SAFETY: these symbols have had the same types in every CPython 3.
    unsafe {
        let version = std::mem::transmute::<usize, extern "C" fn() -> *const c_char>(symbol(c"Py_GetVersion")?);
        let version = CStr::from_ptr(version()).to_str().ok()?.split(' ').next()?;
        let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
        // A pre-release and a debug build may have other layouts.
        if patch.trim_end_matches('+').parse::<u32>().is_err() || symbol(c"_Py_NegativeRefcount").is_some() {
            return None;
        }
        let free_threaded = symbol(c"_Py_MergeZeroLocalRefcount").is_some();
        let (is_initialised, thread_state) = (symbol(c"Py_IsInitialized")?, symbol(c"PyGILState_GetThisThreadState")?);
        Some(Interpreter {
            layout: layout::of(minor.parse().ok()?, free_threaded)?,
            is_initialised: std::mem::transmute::<usize, extern "C" fn() -> c_int>(is_initialised),
            thread_state: std::mem::transmute::<usize, extern "C" fn() -> usize>(thread_state),
            code_type: symbol(c"PyCode_Type")?,
            string_type: symbol(c"PyUnicode_Type")?,
            eval_loop: process::global(c"_PyEval_EvalFrameDefault")?,
        })
    }
}

pub fn find() {
    if let Some(interpreter) = locate() {
        let _ = INTERPRETER.set(interpreter);
    }
}

pub fn is_readable() -> bool {
    INTERPRETER.get().is_some()
}

/// None if this thread's frames cannot be read now.
#[inline(always)]
fn reader() -> Option<Reader> {
    let python = INTERPRETER.get()?;
    // Finalisation clears this flag, and then frees the state of every thread but its own, on which it
    // goes on to run finalisers. That is almost always the main thread.
    let finalising = (python.is_initialised)() == 0;
    if finalising && threads::tid() != std::process::id() {
        return None;
    }
    // SAFETY: until finalisation, a thread's state keeps its frames alive, and they their code objects.
    Some(unsafe { Reader::new(python, finalising) })
}

/// Whether this is an address in the evaluation loop, from where Python's own frames can say more.
pub fn is_interpreter(address: usize) -> bool {
    INTERPRETER.get().is_some_and(|python| python.eval_loop.contains(&address)) && reader().is_some()
}

/// A value that tells this thread's Python stack from others. None if it has none.
#[inline(always)]
pub fn fingerprint() -> Option<u64> {
    let (reader, mut state) = (reader()?, 0);
    reader.walk(|code, offset| state = mix(mix(state, (code ^ offset << 48) as u64), reader.identity(code) as u64));
    (state != 0).then_some(state)
}

/// Innermost first.
pub fn frames() -> Vec<Frame> {
    let mut frames = Vec::new();
    if let Some(reader) = reader() {
        reader.walk(|code, offset| frames.push(reader.describe(code, offset)));
    }
    frames
}
