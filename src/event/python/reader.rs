//! Follows the interpreter's pointers from the thread's state to each frame's file, function and line.

use super::layout::{self, Instructions, Layout};
use super::lines;

pub const MAX_FRAMES: usize = 256;
/// So much of a code object's table of lines goes into its identity.
const TELLING_BYTES: usize = 32;
const LONGEST_STRING: usize = 2048;
const LONGEST_TABLE: usize = 1 << 18;
const WORD: usize = size_of::<usize>();

#[derive(Clone, PartialEq, Eq, Hash)]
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

    #[inline(always)]
    fn innermost(self, thread_state: usize) -> usize {
        let hop = |from: usize, offset: usize| if from == 0 { 0 } else { self.word(from.wrapping_add(offset)) };
        let (first, second) = self.python.layout.current_frame;
        let frame = hop(thread_state, first);
        second.map_or(frame, |second| hop(frame, second))
    }

    /// The file in which a thread stands, if it has a frame.
    pub fn innermost_file(self, thread_state: usize) -> Option<String> {
        let frame = Some(self.innermost(thread_state)).filter(|frame| *frame as isize > 0)?;
        let (code, _) = self.position(frame)?;
        Some(self.string(self.word(self.field(code, self.python.layout.code.file))))
    }

    /// Visits each frame of a thread, innermost first.
    #[inline(always)]
    fn each_frame(self, thread_state: usize, mut visit: impl FnMut(usize)) {
        let mut frame = self.innermost(thread_state);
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

    /// Visits `length` bytes a word at a time. What lies past their end in the last word is left out.
    #[inline(always)]
    fn each_word(self, start: usize, length: usize, visit: &mut impl FnMut(usize)) {
        for at in (0..length).step_by(WORD) {
            let unused_bits = 8 * WORD.saturating_sub(length - at);
            visit(self.word(start.wrapping_add(at)) << unused_bits);
        }
    }

    /// Visits words that depend on a string's text: its hash if Python has worked that out, and else its characters.
    #[inline(always)]
    fn each_word_of_string(self, string: usize, visit: &mut impl FnMut(usize)) {
        let hash = self.word(self.field(string, layout::HASH));
        if hash != usize::MAX {
            visit(hash);
        } else if let Some((start, length, width)) = self.characters(string) {
            self.each_word(start, length.min(LONGEST_STRING) * width, visit);
        }
    }

    /// Visits words that tell a code object from an earlier one at its address. Such an address is soon reused, and so
    /// are those of its strings, so only what they hold counts.
    #[inline(always)]
    pub fn identity(self, code: usize, mut visit: impl FnMut(usize)) {
        let fields = &self.python.layout.code;
        self.each_word_of_string(self.word(self.field(code, fields.file)), &mut visit);
        self.each_word_of_string(self.word(self.field(code, fields.name)), &mut visit);
        let table = self.word(self.field(code, fields.line_table));
        let length = self.word(self.field(table, layout::LENGTH));
        visit(length ^ (self.int(self.field(code, fields.first_line)) as usize) << 32);
        self.each_word(self.field(table, layout::BYTES), length.min(TELLING_BYTES), &mut visit);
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

    /// A compact string is followed by its characters. Returns where they start, their number, and the bytes of each.
    #[inline(always)]
    fn characters(self, object: usize) -> Option<(usize, usize, usize)> {
        if !self.has_type(object, self.python.string_type) {
            return None;
        }
        let state = self.int(self.field(object, layout::STRING_STATE)) >> self.python.layout.width_bit;
        let width = (state & 7) as usize;
        let is_compact = state & 8 != 0;
        let is_ascii = state & 16 != 0;
        if !is_compact || ![1, 2, 4].contains(&width) {
            return None;
        }
        let (ascii_start, other_start) = self.python.layout.characters;
        let start = self.field(object, if is_ascii { ascii_start } else { other_start });
        Some((start, self.word(self.field(object, layout::LENGTH)), width))
    }

    pub fn long_string(self, object: usize, most: usize) -> String {
        let Some((start, length, width)) = self.characters(object) else { return String::new() };
        let length = length.min(most);
        let mut string = String::new();
        for character in self.copy(start, length * width).chunks(width) {
            let mut bytes = [0; 4];
            bytes[..width].copy_from_slice(character);
            string.push(char::from_u32(u32::from_le_bytes(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        string
    }
}
