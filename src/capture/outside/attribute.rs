//! Attributes, dicts and lists of another process's Python. The offsets are from each version's headers.

use super::memory::Remote;
use crate::event::python::Reader;
use crate::event::python::layout::LENGTH;

const WORD: usize = size_of::<usize>();
const MOST_ENTRIES: usize = 1 << 14;
/// After the header: a type's size, flags and place for a dict, and a dict's keys and values.
const BASIC_SIZE: usize = 16;
const FLAGS: usize = 152;
const DICT_OFFSET: usize = 272;
const KEYS: usize = 16;
const VALUES: usize = 24;
/// After the header: where a list points to its elements, and where an integer has its lowest digit.
const CONTENTS: usize = 8;
const HAS_INLINE_VALUES: usize = 1 << 2;

/// Where an instance keeps its attributes.
#[derive(Clone, Copy)]
enum Storage {
    /// In a dict, at the place that its type gives.
    Dict,
    /// Before it lie a pointer to bare values and one to a dict.
    TwoPointers,
    /// One pointer, which is odd for bare values.
    TaggedPointer,
    /// Its values follow it, until a dict takes over, whose pointer lies this far before it.
    Inline(usize),
}

#[derive(Clone, Copy)]
pub struct Dicts {
    storage: Storage,
    /// After a type's header: the keys that its instances share.
    shared_keys: usize,
}

type Python<'a> = Reader<'a, &'a Remote>;

impl Dicts {
    pub fn of(minor: u32, is_free_threaded: bool) -> Dicts {
        let inline = Storage::Inline(if is_free_threaded { 8 } else { 24 });
        let (storage, shared_keys) = match minor {
            ..=10 => (Storage::Dict, 856),
            11 => (Storage::TwoPointers, 856),
            12 => (Storage::TaggedPointer, 864),
            13 | 14 => (inline, 864),
            _ => (inline, 872),
        };
        Dicts { storage, shared_keys }
    }

    /// A table's first key, the bytes from one key to the next, and their count. A value follows each key.
    fn entries(self, python: Python<'_>, keys: usize) -> (usize, usize, usize) {
        let at = |offset: usize| keys.wrapping_add(offset);
        if let Storage::Dict = self.storage {
            let size = python.word(at(8)).min(1 << 15);
            return (at(40 + size * if size < 256 { 1 } else { 2 } + WORD), 3 * WORD, python.word(at(32)));
        }
        let [_, log2_index_bytes, kind] = python.read(at(8));
        let hash = if kind == 0 { WORD } else { 0 };
        (at(32 + (1 << log2_index_bytes.min(20)) + hash), 2 * WORD + hash, python.word(at(24)))
    }

    /// Each key with its value. `values` is 0 for a table that has them itself.
    fn pairs(self, python: Python<'_>, keys: usize, values: usize) -> impl Iterator<Item = (usize, usize)> {
        let (first, step, count) = self.entries(python, keys);
        // Inline values begin with their counts.
        let skipped = usize::from(matches!(self.storage, Storage::Inline(_)));
        (0..count.min(MOST_ENTRIES)).map(move |at| {
            let key = first.wrapping_add(at * step);
            let place = if values == 0 { key.wrapping_add(WORD) } else { values.wrapping_add(WORD * (at + skipped)) };
            (python.word(key), python.word(place))
        })
    }
}

#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub python: Python<'a>,
    pub dicts: Dicts,
}

impl Attributes<'_> {
    fn look_up(self, pairs: impl IntoIterator<Item = (usize, usize)>, name: &str) -> Option<usize> {
        Some(pairs.into_iter().find(|(key, _)| self.python.string(*key) == name)?.1)
    }

    fn word_of(self, object: usize, offset: usize) -> usize {
        self.python.word(self.python.field(object, offset))
    }

    pub fn items(self, dict: usize) -> Vec<(usize, usize)> {
        self.dicts.pairs(self.python, self.word_of(dict, KEYS), self.word_of(dict, VALUES)).collect()
    }

    pub fn item(self, dict: usize, key: &str) -> Option<usize> {
        self.look_up(self.items(dict), key)
    }

    pub fn element(self, list: usize, at: usize) -> Option<usize> {
        (at < self.word_of(list, LENGTH))
            .then(|| self.python.word(self.word_of(list, CONTENTS).wrapping_add(at * WORD)))
    }

    /// One that is not negative, and under a billion.
    pub fn small_integer(self, integer: usize) -> u32 {
        self.word_of(integer, CONTENTS) as u32
    }

    pub fn find(self, object: usize, name: &str) -> Option<usize> {
        let Attributes { python, dicts } = self;
        let class = python.word(python.field(object, 0).wrapping_sub(WORD));
        let of_class = |offset: usize| self.word_of(class, offset);
        let before = |distance: usize| python.word(object.wrapping_sub(distance));
        let (dict, values) = match dicts.storage {
            Storage::Dict => (python.word(object.wrapping_add(of_class(DICT_OFFSET))), 0),
            Storage::TwoPointers => (before(24), before(32)),
            Storage::TaggedPointer if before(24) & 1 == 1 => (0, before(24).wrapping_add(1)),
            Storage::TaggedPointer => (before(24), 0),
            Storage::Inline(distance) if of_class(FLAGS) & HAS_INLINE_VALUES != 0 => {
                (before(distance), object.wrapping_add(of_class(BASIC_SIZE)))
            }
            Storage::Inline(distance) => (before(distance), 0),
        };
        match (dict, values) {
            (0, 0) => None,
            (0, _) => self.look_up(dicts.pairs(python, of_class(dicts.shared_keys), values), name),
            _ => self.item(dict, name),
        }
    }
}
