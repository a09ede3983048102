//! Byte offsets in CPython's structures, from the headers of each version.

/// An object's own fields come after a header, which is wider in a free-threaded build.
const HEADER: usize = 16;
const WIDE_HEADER: usize = 32;

// The next four offsets count from the end of the header.
/// A string and a `bytes` both have their length here.
pub const LENGTH: usize = 0;
pub const HASH: usize = 8;
pub const STRING_STATE: usize = 16;
pub const BYTES: usize = 16;

pub const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner on, a frame is the interpreter's own and has no code.
pub const OWNED_BY_INTERPRETER: u8 = 3;
/// From 3.14 the low bits of a frame's references are a tag.
pub const TAG: usize = 3;

/// These two offsets are in a thread's state.
pub const NEXT_THREAD: usize = 8;
pub const INTERPRETER: usize = 16;
/// This offset counts from the flag at `Layout::collecting`.
pub const COLLECTORS_LIST: usize = 16;

pub struct Layout {
    /// Its last word is the object's type.
    pub header: usize,
    /// These offsets lead from a thread's state to its frame, in one or two hops.
    pub current_frame: (usize, Option<usize>),
    pub frame: FrameFields,
    pub code: CodeFields,
    /// Where the characters of an ASCII string and of any other compact string start, after the header.
    pub characters: (usize, usize),
    /// The bit of a string's state at which its width starts. Its flags follow.
    pub width_bit: u32,
    /// It is None in 3.10, where a frame counts instructions instead of pointing at them.
    pub pointing: Option<Pointing>,
    /// This flag in the interpreter's state is set while the garbage collector runs.
    pub collecting: usize,
}

pub struct FrameFields {
    pub previous: usize,
    pub code: usize,
    pub instruction: usize,
}

/// These offsets count from the end of a code object's header.
pub struct CodeFields {
    pub first_line: usize,
    pub file: usize,
    pub name: usize,
    pub line_table: usize,
}

pub struct Pointing {
    /// This field of a frame says who owns it.
    pub owner: usize,
    /// This field of a code object, after the header, counts the instructions that only set a frame up.
    pub prologue: usize,
    pub instructions: Instructions,
}

#[derive(Clone, Copy)]
pub enum Instructions {
    /// They lie in the code object, from here after the header.
    Inline(usize),
    /// Each thread has a copy. The code object points to an array of them, and the frame has the index.
    PerThread { array: usize, index: usize },
}

const FRAME: FrameFields = FrameFields { previous: 8, code: 0, instruction: 56 };
const CODE: CodeFields = CodeFields { first_line: 52, file: 96, name: 104, line_table: 120 };
const RECENT: Layout = Layout {
    header: HEADER,
    current_frame: (72, None),
    frame: FRAME,
    code: CODE,
    characters: (24, 40),
    width_bit: 2,
    pointing: None,
    collecting: 7600,
};

const fn inline(owner: usize, prologue: usize, start: usize) -> Option<Pointing> {
    Some(Pointing { owner, prologue, instructions: Instructions::Inline(start) })
}

/// Finds the runtime's flag that is set from the end of start-up until finalisation. `word_at` reads the runtime.
pub fn initialised(minor: u32, word_at: impl FnOnce(usize) -> usize) -> usize {
    /// From 3.13 the runtime begins with a table of offsets. This entry locates the field that follows the flag.
    const OFFSET_OF_FINALISING: usize = 32;
    match minor {
        10 => 12,
        11 | 12 => 16,
        _ => word_at(OFFSET_OF_FINALISING) - 8,
    }
}

pub fn of(minor: u32, free_threaded: bool) -> Option<Layout> {
    let collecting = if minor == 15 { 7512 } else { RECENT.collecting };
    Some(match (minor, free_threaded) {
        (10, false) => Layout {
            current_frame: (24, None),
            frame: FrameFields { previous: 24, code: 32, instruction: 96 },
            code: CodeFields { first_line: 24, file: 88, name: 96, line_table: 104 },
            characters: (32, 56),
            collecting: 816,
            ..RECENT
        },
        (11, false) => Layout {
            current_frame: (56, Some(8)),
            frame: FrameFields { previous: 48, code: 32, ..FRAME },
            code: CodeFields { first_line: 56, ..CODE },
            characters: (32, 56),
            pointing: inline(69, 152, 168),
            collecting: 848,
            ..RECENT
        },
        (12, false) => {
            Layout { current_frame: (56, Some(0)), pointing: inline(70, 160, 176), collecting: 312, ..RECENT }
        }
        (13, false) => Layout { pointing: inline(70, 168, 184), ..RECENT },
        (13, true) => Layout { header: WIDE_HEADER, pointing: inline(70, 168, 184), ..RECENT },
        (14 | 15, false) => Layout { pointing: inline(74, 176, 192), collecting, ..RECENT },
        (14 | 15, true) => {
            let instructions = Instructions::PerThread { array: 192, index: 72 };
            Layout {
                header: WIDE_HEADER,
                width_bit: 8,
                collecting,
                pointing: Some(Pointing { owner: 78, prologue: 176, instructions }),
                ..RECENT
            }
        }
        _ => return None,
    })
}

/// Where an interpreter records who holds the GIL.
#[derive(Clone, Copy)]
pub enum Gil {
    /// At this offset, the runtime points to the holder's thread state.
    Current(usize),
    /// At this offset, each thread state has flags, among them `HOLDS_GIL`.
    Status(usize),
    /// A free-threaded build has no GIL.
    None,
}

pub const HOLDS_GIL: i32 = 1 << 4;

/// The offsets that lead to every thread, for a reader that cannot call the interpreter.
pub struct Threads {
    /// In the runtime, this field points to the first interpreter.
    pub first_interpreter: usize,
    /// In an interpreter, this field points to the first thread state.
    pub first_state: usize,
    /// In a thread state, this field holds the thread's `pthread_t`.
    pub thread_id: usize,
    /// In a frame, the local variables start here.
    pub locals: usize,
    pub gil: Gil,
}

/// `word_at` reads the runtime at an offset.
pub fn threads(minor: u32, free_threaded: bool, word_at: impl Fn(usize) -> Option<usize>) -> Option<Threads> {
    // From 3.13 the runtime begins with a table of offsets. These are the places of two of them.
    const OFFSET_OF_INTERPRETERS: usize = 40;
    const OFFSET_OF_THREADS: usize = 72;
    Some(match minor {
        10 => Threads { first_interpreter: 32, first_state: 8, thread_id: 176, locals: 352, gil: Gil::Current(568) },
        11 => Threads { first_interpreter: 40, first_state: 16, thread_id: 152, locals: 72, gil: Gil::Current(576) },
        12 => Threads { first_interpreter: 40, first_state: 72, thread_id: 136, locals: 72, gil: Gil::Status(24) },
        _ => Threads {
            first_interpreter: word_at(OFFSET_OF_INTERPRETERS)?,
            first_state: word_at(OFFSET_OF_THREADS)?,
            thread_id: if minor < 15 { 152 } else { 176 },
            locals: if minor < 14 { 72 } else { 80 },
            gil: if free_threaded { Gil::None } else { Gil::Status(32) },
        },
    })
}
