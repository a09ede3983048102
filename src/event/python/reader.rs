//! Follows the interpreter's pointers from the thread's state to each frame's file, function and line.

use super::layout::{self, Instructions, Layout};
use super::lines;

const MAX_FRAMES: usize = 256;
const LONGEST_STRING: usize = 2048;
const LONGEST_TABLE: usize = 1 << 18;
const WORD: usize = size_of::<usize>();

#[derive(Clone, PartialEq)]
pub struct Frame {
    pub file: String,
    pub function: String,
    pub line: u32,
}

/// The interpreter's memory. What cannot be read is zeros.
pub trait Memory: Copy {
    fn fill(self, address: usize, bytes: &mut [u8]);
}

/// How one interpreter's objects are laid out, and the addresses of their types.
pub struct Objects {
    pub layout: Layout,
    pub code_type: usize,
    pub string_type: usize,
}

#[derive(Clone, Copy)]
pub struct Reader<'a, M> {
    pub python: &'a Objects,
    pub memory: M,
}

impl<M: Memory> Reader<'_, M> {
    #[inline(always)]
    pub fn read<const N: usize>(self, address: usize) -> [u8; N] {
        let mut bytes = [0; N];
        self.memory.fill(address, &mut bytes);
        bytes
    }

    #[inline(always)]
    pub fn word(self, address: usize) -> usize {
        usize::from_ne_bytes(self.read(address))
    }

    #[inline(always)]
    pub fn int(self, address: usize) -> i32 {
        i32::from_ne_bytes(self.read(address))
    }

    /// The address of one of an object's own fields.
    #[inline(always)]
    pub fn field(self, object: usize, offset: usize) -> usize {
        object.wrapping_add(self.python.layout.header + offset)
    }

    #[inline(always)]
    pub fn has_type(self, object: usize, wanted: usize) -> bool {
        object != 0 && self.word(self.field(object, 0).wrapping_sub(WORD)) == wanted
    }

    /// A frame's code object, and the byte offset in its instructions. None for a frame that Python's own
    /// tracebacks leave out: the interpreter's, or one that has not begun, such as a constructor's helper.
    #[inline(always)]
    fn position(self, frame: usize) -> Option<(usize, usize)> {
        let fields = &self.python.layout.frame;
        let code = self.word(frame + fields.code) & !layout::TAG;
        let Some(pointing) = &self.python.layout.pointing else {
            let offset = 2 * self.int(frame + fields.instruction).max(0) as usize;
            return self.has_type(code, self.python.code_type).then_some((code, offset));
        };
        let [owner] = self.read(frame + pointing.owner);
        if owner >= layout::OWNED_BY_INTERPRETER || !self.has_type(code, self.python.code_type) {
            return None;
        }
        let start = match pointing.instructions {
            Instructions::Inline(start) => self.field(code, start),
            Instructions::PerThread { array, index } => {
                // The array starts with its length.
                let place = WORD * (1 + self.int(frame + index).max(0) as usize);
                self.word(self.word(self.field(code, array)).wrapping_add(place))
            }
        };
        let offset = self.word(frame + fields.instruction).checked_sub(start)?;
        let prologue = 2 * self.int(self.field(code, pointing.prologue)).max(0) as usize;
        (owner == layout::OWNED_BY_GENERATOR || offset >= prologue).then_some((code, offset))
    }

    /// Visits each frame of a thread, innermost first.
    #[inline(always)]
    fn each_frame(self, thread_state: usize, mut visit: impl FnMut(usize)) {
        let hop = |from: usize, offset: usize| if from == 0 { 0 } else { self.word(from.wrapping_add(offset)) };
        let (first, second) = self.python.layout.current_frame;
        let mut frame = hop(thread_state, first);
        if let Some(second) = second {
            frame = hop(frame, second);
        }
        for _ in 0..MAX_FRAMES {
            // Freed memory may hold any number.
            if frame as isize <= 0 {
                return;
            }
            visit(frame);
            frame = self.word(frame + self.python.layout.frame.previous);
        }
    }

    /// Visits each frame with its code object and byte offset, innermost first.
    #[inline(always)]
    pub fn walk(self, thread_state: usize, mut visit: impl FnMut(usize, usize, usize)) {
        self.each_frame(thread_state, |frame| {
            if let Some((code, offset)) = self.position(frame) {
                visit(frame, code, offset);
            }
        });
    }

    /// Visits a word for each frame that tells where it stands. No code object is read, which makes it quick.
    #[inline(always)]
    pub fn skim(self, thread_state: usize, mut visit: impl FnMut(usize)) {
        let fields = &self.python.layout.frame;
        self.each_frame(thread_state, |frame| {
            visit(self.word(frame + fields.instruction) ^ self.word(frame + fields.code).rotate_left(32));
        });
    }

    /// A freed code object's address is soon reused, as each imported module's and each cell's is.
    #[inline(always)]
    pub fn identity(self, code: usize) -> usize {
        let fields = &self.python.layout.code;
        let (file, name) = (self.word(self.field(code, fields.file)), self.word(self.field(code, fields.name)));
        file ^ name.rotate_left(24) ^ self.word(self.field(file, layout::HASH))
    }

    pub fn describe(self, code: usize, offset: usize) -> Frame {
        let fields = &self.python.layout.code;
        let table = self.bytes(self.word(self.field(code, fields.line_table)));
        let distance = match self.python.layout.pointing {
            Some(_) => lines::in_locations(&table, offset),
            None => lines::in_pairs(&table, offset),
        };
        let first_line = self.int(self.field(code, fields.first_line));
        Frame {
            file: self.string(self.word(self.field(code, fields.file))),
            function: self.string(self.word(self.field(code, fields.name))),
            line: distance.map_or(0, |distance| first_line.wrapping_add(distance).max(0) as u32),
        }
    }

    fn copy(self, start: usize, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        if bytes.try_reserve(length).is_ok() {
            bytes.resize(length, 0);
            self.memory.fill(start, &mut bytes);
        }
        bytes
    }

    fn bytes(self, object: usize) -> Vec<u8> {
        let length = self.word(self.field(object, layout::LENGTH));
        self.copy(self.field(object, layout::BYTES), length.min(LONGEST_TABLE))
    }

    pub fn string(self, object: usize) -> String {
        self.long_string(object, LONGEST_STRING)
    }

    /// A compact string is followed by its characters, each of one, two or four bytes.
    pub fn long_string(self, object: usize, most: usize) -> String {
        if !self.has_type(object, self.python.string_type) {
            return String::new();
        }
        let state = self.int(self.field(object, layout::STRING_STATE)) >> self.python.layout.width_bit;
        let (width, compact, ascii) = ((state & 7) as usize, state & 8 != 0, state & 16 != 0);
        if !compact || ![1, 2, 4].contains(&width) {
            return String::new();
        }
        let (ascii_start, other_start) = self.python.layout.characters;
        let start = self.field(object, if ascii { ascii_start } else { other_start });
        let length = self.word(self.field(object, layout::LENGTH)).min(most);
        let mut string = String::new();
        for character in self.copy(start, length * width).chunks(width) {
            let mut bytes = [0; 4];
            bytes[..width].copy_from_slice(character);
            string.push(char::from_u32(u32::from_le_bytes(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        string
    }
}
