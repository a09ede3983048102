//! The calling thread's Python frames, for CPython 3.10 to 3.14.
//!
//! A thread's frames cannot change while it is inside a driver call, so they are read without the
//! GIL. Only interpreter functions that merely read are called.

use crate::hash::mix;
use crate::platform::process;
use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::OnceLock;

const MAX_FRAMES: usize = 256;

/// Byte offsets in the interpreter's structures, from its headers.
struct Layout {
    /// From the thread state to its frame, in one or two hops.
    frame: &'static [usize],
    previous: usize,
    code: usize,
    instruction: usize,
    /// A frame's owner, and the start of a code object's instructions. Neither is there in 3.10.
    owner_and_start: Option<(usize, usize)>,
    file: usize,
    /// Where the characters of an ASCII string and of any other compact string start.
    characters: (usize, usize),
}

const fn layout(minor: u32) -> Option<Layout> {
    let modern = Layout {
        frame: &[72],
        previous: 8,
        code: 0,
        instruction: 56,
        owner_and_start: None,
        file: 112,
        characters: (40, 56),
    };
    Some(match minor {
        10 => {
            Layout { frame: &[24], previous: 24, code: 32, instruction: 96, file: 104, characters: (48, 72), ..modern }
        }
        11 => Layout {
            frame: &[56, 8],
            previous: 48,
            code: 32,
            owner_and_start: Some((69, 184)),
            characters: (48, 72),
            ..modern
        },
        12 => Layout { frame: &[56, 0], owner_and_start: Some((70, 192)), ..modern },
        13 => Layout { owner_and_start: Some((70, 200)), ..modern },
        14 => Layout { owner_and_start: Some((74, 208)), ..modern },
        _ => return None,
    })
}

struct Interpreter {
    layout: Layout,
    is_initialised: extern "C" fn() -> c_int,
    thread_state: extern "C" fn() -> usize,
    line_of: unsafe extern "C" fn(usize, c_int) -> c_int,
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

/// # Safety
/// `address` is that of a live word.
#[inline(always)]
unsafe fn word(address: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { *(address as *const usize) }
}

fn locate() -> Option<Interpreter> {
    let symbol = |name: &CStr| Some(process::global(name)?.start);
    // SAFETY: these symbols have had the same types in every CPython 3.
    unsafe {
        let version = std::mem::transmute::<usize, extern "C" fn() -> *const c_char>(symbol(c"Py_GetVersion")?);
        let version = CStr::from_ptr(version()).to_str().ok()?.split(' ').next()?;
        // A pre-release, a free-threaded build and a debug build each have other layouts.
        let [Ok(3), Ok(minor), Ok(_)] =
            version.split('.').map(|part| part.trim_end_matches('+').parse::<u32>()).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        if symbol(c"_Py_MergeZeroLocalRefcount").is_some() || symbol(c"_Py_NegativeRefcount").is_some() {
            return None;
        }

        Some(Interpreter {
            layout: layout(minor)?,
            is_initialised: std::mem::transmute::<usize, extern "C" fn() -> c_int>(symbol(c"Py_IsInitialized")?),
            thread_state: std::mem::transmute::<usize, extern "C" fn() -> usize>(symbol(
                c"PyGILState_GetThisThreadState",
            )?),
            line_of: std::mem::transmute::<usize, unsafe extern "C" fn(usize, c_int) -> c_int>(symbol(
                c"PyCode_Addr2Line",
            )?),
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

/// Whether this is an address in the evaluation loop of an interpreter that is still running.
pub fn is_interpreter(address: usize) -> bool {
    INTERPRETER.get().is_some_and(|python| python.eval_loop.contains(&address) && (python.is_initialised)() != 0)
}

impl Interpreter {
    /// Visits each frame's code object and byte offset, innermost first.
    #[inline(always)]
    fn walk(&self, mut visit: impl FnMut(usize, usize)) {
        // Finalisation clears this flag before it frees any thread's state.
        if (self.is_initialised)() == 0 {
            return;
        }
        let layout = &self.layout;
        // SAFETY: the layout is that of this version, and the frames are this thread's own, which
        // keep their code objects alive.
        unsafe {
            let mut frame = layout
                .frame
                .iter()
                .fold((self.thread_state)(), |at, offset| if at == 0 { 0 } else { word(at + offset) });
            for _ in 0..MAX_FRAMES {
                if frame == 0 {
                    return;
                }
                let is_shim = layout.owner_and_start.is_some_and(|(owner, _)| *((frame + owner) as *const u8) >= 3);
                // From 3.14 the low bits are a tag.
                let code = if is_shim { 0 } else { word(frame + layout.code) & !3 };
                if code != 0 && word(code + 8) == self.code_type {
                    let offset = match layout.owner_and_start {
                        Some((_, start)) => word(frame + layout.instruction).wrapping_sub(code + start),
                        None => (2 * *((frame + layout.instruction) as *const i32)) as usize,
                    };
                    visit(code, offset);
                }
                frame = word(frame + layout.previous);
            }
        }
    }

    /// # Safety
    /// `object` is a live Python object.
    unsafe fn string(&self, object: usize) -> String {
        // SAFETY: a compact string is followed by `length` characters of its own width.
        unsafe {
            let state = if word(object + 8) == self.string_type { *((object + 32) as *const u8) } else { 0 };
            let (width, compact, ascii) = (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
            let start = object + if ascii { self.layout.characters.0 } else { self.layout.characters.1 };
            let character = |at: usize| match width {
                1 => u32::from(*(start as *const u8).add(at)),
                2 => u32::from(*(start as *const u16).add(at)),
                _ => *(start as *const u32).add(at),
            };
            let length = if compact { word(object + 16).min(2048) } else { 0 };
            (0..length).map(|at| char::from_u32(character(at)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        }
    }
}

/// A value that tells this thread's Python stack from others. None if it has none.
#[inline(always)]
pub fn fingerprint() -> Option<u64> {
    let python = INTERPRETER.get()?;
    let mut state = 0;
    python.walk(|code, offset| {
        // A freed code object's address is soon reused, as each imported module's and each cell's is.
        // SAFETY: the file is followed by the name, and the string by its hash, in every version.
        let (file, name, file_hash) = unsafe {
            (
                word(code + python.layout.file),
                word(code + python.layout.file + 8),
                word(word(code + python.layout.file) + 24),
            )
        };
        state = mix(mix(state, (code ^ offset << 48) as u64), (file ^ name.rotate_left(24) ^ file_hash) as u64);
    });
    (state != 0).then_some(state)
}

/// Innermost first.
pub fn frames() -> Vec<Frame> {
    let mut frames = Vec::new();
    if let Some(python) = INTERPRETER.get() {
        // SAFETY: `walk` gives live code objects, and offsets within them.
        python.walk(|code, offset| unsafe {
            let (file, function) =
                (python.string(word(code + python.layout.file)), python.string(word(code + python.layout.file + 8)));
            frames.push(Frame { file, function, line: (python.line_of)(code, offset as c_int).max(0) as u32 });
        });
    }
    frames
}
