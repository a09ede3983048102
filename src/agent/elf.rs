//! The objects that are loaded in this process: their segments, exports and imports.

use crate::sys::{self, LoadedObject};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

#[repr(C)]
pub struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    pub size: usize,
}

pub struct Object {
    /// Empty for the program itself.
    pub path: Vec<u8>,
    pub bias: usize,
    code: Vec<Range<usize>>,
    data: Vec<Range<usize>>,
    /// Data that the loader has made read-only.
    pub sealed: Range<usize>,
    dynamic: usize,
}

/// Calls `visit` for each object, while none can be unloaded, until it returns false.
fn each(mut visit: impl FnMut(&LoadedObject) -> bool) {
    extern "C" fn step(object: &LoadedObject, _size: usize, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the closure that `each` passed, and it outlives the iteration.
        let visit = unsafe { &mut *data.cast::<&mut dyn FnMut(&LoadedObject) -> bool>() };
        c_int::from(!visit(object))
    }
    let mut visit: &mut dyn FnMut(&LoadedObject) -> bool = &mut visit;
    // SAFETY: `step` expects exactly this pointer.
    unsafe { sys::dl_iterate_phdr(step, (&raw mut visit).cast()) };
}

pub fn visit(mut visit: impl FnMut(Object)) {
    each(|loaded| {
        visit(Object::from(loaded));
        true
    });
}

/// Changes whenever an object is loaded or unloaded.
pub fn edition() -> u64 {
    let mut edition = 0;
    each(|loaded| {
        edition = loaded.adds + loaded.subs;
        false
    });
    edition
}

impl From<&LoadedObject> for Object {
    fn from(loaded: &LoadedObject) -> Object {
        // SAFETY: the loader hands out a C string and `count` headers.
        let (path, headers) =
            unsafe { (CStr::from_ptr(loaded.name), std::slice::from_raw_parts(loaded.headers, loaded.count.into())) };
        let mut object = Object {
            path: path.to_bytes().to_vec(),
            bias: loaded.bias,
            code: Vec::new(),
            data: Vec::new(),
            sealed: 0..0,
            dynamic: 0,
        };
        for header in headers {
            let start = loaded.bias.wrapping_add(header.address as usize);
            let range = start..start.wrapping_add(header.size as usize);
            match header.kind {
                1 if header.flags & 1 != 0 => object.code.push(range),
                1 if header.flags & 2 != 0 => object.data.push(range),
                2 => object.dynamic = start,
                0x6474_e552 => object.sealed = range.start & !(sys::PAGE - 1)..range.end & !(sys::PAGE - 1),
                _ => {}
            }
        }
        object
    }
}

impl Object {
    pub fn file_name(&self) -> &[u8] {
        self.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }

    pub fn has_code(&self, address: usize) -> bool {
        self.code.iter().any(|range| range.contains(&address))
    }

    pub fn has_data(&self, address: usize) -> bool {
        self.data.iter().any(|range| range.contains(&address))
    }

    fn tag(&self, wanted: u64) -> Option<usize> {
        let mut entry = Some(self.dynamic as *const [u64; 2]).filter(|entry| !entry.is_null())?;
        // SAFETY: the dynamic section of a loaded object is a list that ends with tag 0.
        unsafe {
            while (*entry)[0] != wanted {
                entry = Some(entry.add(1)).filter(|_| (*entry)[0] != 0)?;
            }
            Some((*entry)[1] as usize)
        }
    }

    /// The loader makes most of these absolute, but not in a read-only dynamic section.
    fn table(&self, tag: u64) -> Option<usize> {
        self.tag(tag).map(|address| if address < self.bias { address + self.bias } else { address })
    }

    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: both hash tables are as the loader itself reads them.
        unsafe {
            if let Some(hash) = self.table(4) {
                return Some(*(hash as *const u32).add(1) as usize);
            }
            let hash = self.table(0x6fff_fef5)? as *const u32;
            let (buckets, first) = (
                std::slice::from_raw_parts(hash.add(4 + 2 * *hash.add(2) as usize), *hash as usize),
                *hash.add(1) as usize,
            );
            let mut last = Some(*buckets.iter().max()? as usize).filter(|last| *last >= first)?;
            while *buckets.as_ptr_range().end.add(last - first) & 1 == 0 {
                last += 1;
            }
            Some(last + 1)
        }
    }

    /// Looks symbols up by index. The object must stay loaded for as long as they are used.
    fn symbols(&self) -> Option<impl Fn(usize) -> (&'static CStr, &'static Symbol)> {
        let (names, symbols) = (self.table(5)?, self.table(6)? as *const Symbol);
        // SAFETY: callers take the index from this object's own hash table or relocations.
        Some(move |index| unsafe {
            (CStr::from_ptr((names + (*symbols.add(index)).name as usize) as *const _), &*symbols.add(index))
        })
    }

    /// The functions that it exports, with their machine code.
    pub fn exports(&self) -> Vec<(&'static str, &'static [u8])> {
        let Some((symbol, count)) = self.symbols().zip(self.symbol_count()) else { return Vec::new() };
        let code = |(name, symbol): (&'static CStr, &Symbol)| {
            let start = self.bias + symbol.value;
            let defined = symbol.info & 15 == 2
                && symbol.section != 0
                && self.has_code(start)
                && self.has_code(start + symbol.size.max(1) - 1);
            // SAFETY: the range lies in a code segment, which is readable.
            Some((
                name.to_str().ok()?,
                defined.then(|| unsafe { std::slice::from_raw_parts(start as *const u8, symbol.size) })?,
            ))
        };
        (0..count).map(symbol).filter_map(code).collect()
    }

    /// The places from which it takes the addresses of imported functions with this prefix.
    pub fn imports(&self, prefix: &[u8]) -> Vec<(&'static str, usize)> {
        let Some(symbol) = self.symbols() else { return Vec::new() };
        // The relative relocations come first, name no symbol, and are nearly all of a big library's.
        let tables = [(23, 2, 0), (7, 8, self.tag(0x6fff_fff9).unwrap_or(0))].into_iter().filter_map(
            |(start, size, skipped)| {
                // SAFETY: the dynamic section gives the table's place and its size in bytes.
                unsafe { std::slice::from_raw_parts(self.table(start)? as *const [usize; 3], self.tag(size)? / 24) }
                    .get(skipped..)
            },
        );
        let import = |[place, info, _]: &[usize; 3]| {
            let (name, found) = Some(info >> 32).filter(|_| matches!(info & 0xffff_ffff, 6 | 7)).map(&symbol)?;
            Some((
                name.to_str().ok().filter(|name| found.section == 0 && name.as_bytes().starts_with(prefix))?,
                self.bias + place,
            ))
        };
        tables.flatten().filter_map(import).collect()
    }

    pub fn needs(&self, prefix: &[u8]) -> bool {
        let Some(names) = self.table(5) else { return false };
        // SAFETY: the dynamic section ends with tag 0, and a needed library's name is a C string.
        unsafe {
            let entries = (0..).map(|at| *(self.dynamic as *const [usize; 2]).add(at)).take_while(|[tag, _]| *tag != 0);
            entries
                .filter(|[tag, _]| *tag == 1)
                .any(|[_, name]| CStr::from_ptr((names + name) as *const _).to_bytes().starts_with(prefix))
        }
    }
}
