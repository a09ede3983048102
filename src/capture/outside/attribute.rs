//! Attributes, dicts and lists of another process's Python. The offsets are from each version's headers.

use super::memory::Remote;
use crate::event::python::Reader;
use crate::event::python::layout::LENGTH;

const WORD: usize = size_of::<usize>();
const MOST_ENTRIES: usize = 1 << 14;
/// These offsets count from the end of an object's header. Three are in a type, and two in a dict.
const BASIC_SIZE: usize = 16;
const FLAGS: usize = 152;
const DICT_OFFSET: usize = 272;
const KEYS: usize = 16;
const VALUES: usize = 24;
/// Here, after the header, a list points to its elements and an integer has its lowest digit.
const CONTENTS: usize = 8;
const HAS_INLINE_VALUES: usize = 1 << 2;

/// Where an instance keeps its attributes.
#[derive(Clone, Copy)]
enum Storage {
    /// They are in a dict, at the offset that the instance's type gives.
    Dict,
    /// Before it lie a pointer to bare values and one to a dict.
    TwoPointers,
    /// Before it lies one pointer, which is odd if it leads to bare values.
    TaggedPointer,
    /// Its values follow it, until a dict takes over, whose pointer lies this far before it.
    Inline(usize),
}

#[derive(Clone, Copy)]
pub struct Dicts {
    storage: Storage,
    /// Here, after its header, a type points to the keys that its instances share.
    shared_keys: usize,
}

/// Where a dict's keys lie. In a table that holds its own values, a value follows each key.
struct Entries {
    first_key: usize,
    /// The number of bytes from one key to the next.
    stride: usize,
    count: usize,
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

    /// A table of keys has a header, then a hash index, and then its entries.
    fn entries(self, python: Python<'_>, keys: usize) -> Entries {
        let at = |offset: usize| keys.wrapping_add(offset);
        // In 3.10 the index has a slot of one or two bytes for each place, and every entry starts with a hash.
        if let Storage::Dict = self.storage {
            let places = python.word(at(8)).min(1 << 15);
            let index_bytes = if places < 256 { places } else { 2 * places };
            return Entries { first_key: at(40 + index_bytes + WORD), stride: 3 * WORD, count: python.word(at(32)) };
        }
        // Later versions give the size of the index, and leave the hash out where all keys are strings.
        let [_, log2_index_bytes, kind] = python.read(at(8));
        let index_bytes = 1 << log2_index_bytes.min(20);
        let hash = if kind == 0 { WORD } else { 0 };
        Entries { first_key: at(32 + index_bytes + hash), stride: 2 * WORD + hash, count: python.word(at(24)) }
    }

    /// Lists each key with its value. `values` is 0 for a table that holds its own values.
    fn pairs(self, python: Python<'_>, keys: usize, values: usize) -> impl Iterator<Item = (usize, usize)> {
        let Entries { first_key, stride, count } = self.entries(python, keys);
        // Inline values begin with their counts.
        let skipped = usize::from(matches!(self.storage, Storage::Inline(_)));
        (0..count.min(MOST_ENTRIES)).map(move |at| {
            let key = first_key.wrapping_add(at * stride);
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

    /// Reads an integer that is not negative and is under a billion.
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
