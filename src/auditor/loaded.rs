//! An object that the loader has mapped, and what its headers say.

use crate::bytes;
use core::ffi::c_char;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_FLAGS: usize = 30;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DF_STATIC_TLS: usize = 0x10;
const PT_TLS: u32 = 7;
const SYMBOL_BYTES: usize = 24;

/// The start of the loader's `link_map`, to which an object's cookie points.
#[repr(C)]
pub struct Object {
    bias: usize,
    pub path: *const c_char,
    /// Tags with their values, up to a tag of 0.
    dynamic: *const [usize; 2],
}

#[repr(C)]
struct FileHeader {
    magic: [u8; 4],
    _before: [u8; 28],
    segments: usize,
    _between: [u8; 16],
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    _between: [u8; 36],
    size: usize,
    alignment: usize,
}

impl Object {
    fn value(&self, wanted: usize) -> Option<usize> {
        let mut entry = self.dynamic;
        loop {
            // SAFETY: only the loader makes an `Object`, and its dynamic section is mapped up to the last tag.
            let [tag, value] = unsafe { *entry.as_ref()? };
            match tag {
                0 => return None,
                _ if tag == wanted => return Some(value),
                _ => entry = entry.wrapping_add(1),
            }
        }
    }

    /// The loader makes these absolute, but not in a read-only dynamic section.
    fn address(&self, tag: usize) -> Option<usize> {
        let address = self.value(tag)?;
        Some(if address < self.bias { address + self.bias } else { address })
    }

    pub fn asks_for_fixed_storage(&self) -> bool {
        self.value(DT_FLAGS).unwrap_or(0) & DF_STATIC_TLS != 0
    }

    /// The most that a library's thread-local variables can take. It is 0 if its headers are not where they usually are.
    pub fn thread_storage(&self) -> usize {
        if !crate::platform::is_readable(self.bias) {
            return 0;
        }
        // SAFETY: the page can be read, and the table of segments is read only if it lies in that page.
        let segments = unsafe {
            let header = &*(self.bias as *const FileHeader);
            let count = usize::from(header.segment_count);
            if header.magic != *b"\x7fELF" || header.segments.saturating_add(count * size_of::<Segment>()) > 4096 {
                return 0;
            }
            core::slice::from_raw_parts((self.bias + header.segments) as *const Segment, count)
        };
        segments.iter().find(|segment| segment.kind == PT_TLS).map_or(0, |tls| tls.size + tls.alignment)
    }

    /// The symbols that an object takes from others come first in its table, before those that its hash table covers.
    pub fn imports(&self, function: &[u8]) -> bool {
        let Some(hashes) = self.address(DT_GNU_HASH) else {
            return false;
        };
        let Some(symbols) = self.address(DT_SYMTAB) else {
            return false;
        };
        let Some(names) = self.address(DT_STRTAB) else {
            return false;
        };
        // SAFETY: the three tables are read as the loader itself reads them.
        unsafe {
            for index in 0..*(hashes as *const u32).add(1) as usize {
                let name = *((symbols + index * SYMBOL_BYTES) as *const u32) as usize;
                if bytes((names + name) as *const c_char) == function {
                    return true;
                }
            }
        }
        false
    }
}
