//! The objects that are loaded in this process: their segments, exports and imports.

use crate::build;
use crate::platform::PAGE;
use crate::platform::elf::*;
use crate::platform::threads::{TimedMutex, Uninterrupted};
use std::ffi::CStr;
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// How many nanoseconds `without_forks` waits for the lock.
const FORK_PATIENCE: u64 = 100_000_000;

/// Held across `fork`, so that a child inherits none of the loader's and the unwinder's locks from us.
pub static FORK_LOCK: TimedMutex = TimedMutex::new();
static LOAD_COUNT: AtomicPtr<AtomicU64> = AtomicPtr::new(std::ptr::null_mut());

/// Runs `work` while no thread forks. A forking thread keeps the lock while other libraries' fork
/// handlers wait for their own locks, which this thread may hold, so after a while `work` runs without.
pub fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    let _guard = Uninterrupted::begin();
    let held = FORK_LOCK.lock_within(FORK_PATIENCE);
    let result = work();
    if held {
        // SAFETY: it was taken above.
        unsafe { FORK_LOCK.unlock() };
    }
    result
}

pub fn prepare() {
    LOAD_COUNT.store(find_load_count().unwrap_or(0) as *mut AtomicU64, Relaxed);
}

/// Asks the loader how many objects it has loaded. Until that changes, an address stays in its object.
pub fn count_loads() -> u64 {
    let mut loads = 0;
    each_object(&mut |object| {
        loads = object.loads;
        false
    });
    loads
}

/// The same with no lock, where the loader's own count was found.
#[inline(always)]
pub fn loads() -> u64 {
    // SAFETY: it is null, or an aligned word of the loader's, which is never unloaded.
    match unsafe { LOAD_COUNT.load(Relaxed).as_ref() } {
        Some(count) => count.load(Relaxed),
        None => count_loads_slowly(),
    }
}

#[cold]
fn count_loads_slowly() -> u64 {
    without_forks(count_loads)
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
    /// The stamp of its build id, if it has one.
    pub build_id: Option<u32>,
}

/// An exported function.
pub struct Export {
    pub name: &'static str,
    pub code: &'static [u8],
}

/// Calls `visit` for each object, while none can be unloaded.
pub fn visit(mut visit: impl FnMut(Object)) {
    each_object(&mut |loaded| {
        visit(Object::from(loaded));
        true
    });
}

impl From<&LoadedObject> for Object {
    fn from(loaded: &LoadedObject) -> Object {
        // SAFETY: the loader hands out a C string and `count` headers.
        let (path, headers) =
            unsafe { (CStr::from_ptr(loaded.name), slice::from_raw_parts(loaded.headers, loaded.count.into())) };
        let path = path.to_bytes().to_vec();
        let bias = loaded.bias;
        let mut object =
            Object { path, bias, code: Vec::new(), data: Vec::new(), sealed: 0..0, dynamic: 0, build_id: None };
        let is_loaded = |note: &ProgramHeader| {
            let holds = |load: &ProgramHeader| {
                load.address <= note.address && note.address + note.size <= load.address + load.size
            };
            headers.iter().any(|load| load.kind == PT_LOAD && holds(load))
        };
        for header in headers {
            let start = bias.wrapping_add(header.address);
            let end = start.wrapping_add(header.size);
            match header.kind {
                PT_LOAD if header.flags & PF_X != 0 => object.code.push(start..end),
                PT_LOAD if header.flags & PF_W != 0 => object.data.push(start..end),
                PT_DYNAMIC => object.dynamic = start,
                PT_NOTE if object.build_id.is_none() && is_loaded(header) => {
                    // SAFETY: the notes lie in a segment that the loader has mapped.
                    let notes = unsafe { slice::from_raw_parts(start as *const u8, header.size) };
                    object.build_id = build::stamp_of_notes(notes);
                }
                PT_GNU_RELRO => object.sealed = start & !(PAGE - 1)..end & !(PAGE - 1),
                _ => {}
            }
        }
        object
    }
}

impl Object {
    pub fn is_named(&self, prefix: &str) -> bool {
        self.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default().starts_with(prefix.as_bytes())
    }

    /// Whether both have their code and data at the same addresses.
    pub fn is_like(&self, other: &Object) -> bool {
        self.code == other.code && self.data == other.data
    }

    pub fn code_start(&self) -> usize {
        self.code.first().map_or(0, |range| range.start)
    }

    pub fn has_code(&self, address: usize) -> bool {
        self.code.iter().any(|range| range.contains(&address))
    }

    pub fn has_data(&self, address: usize) -> bool {
        self.data.iter().any(|range| range.contains(&address))
    }

    /// # Safety
    /// The object stays loaded for as long as its tables, or anything from them, are used.
    pub unsafe fn tables(&self) -> Tables<'_> {
        let first = self.dynamic as *const Dynamic;
        if first.is_null() {
            return Tables { object: self, entries: &[] };
        }
        let mut count = 0;
        // SAFETY: the dynamic section of a loaded object is a list that ends with DT_NULL.
        unsafe {
            while (*first.add(count)).tag != DT_NULL {
                count += 1;
            }
            Tables { object: self, entries: slice::from_raw_parts(first, count) }
        }
    }
}

/// The dynamic section of an object that stays loaded.
pub struct Tables<'a> {
    object: &'a Object,
    entries: &'static [Dynamic],
}

impl Tables<'_> {
    fn value(&self, tag: u64) -> Option<usize> {
        Some(self.entries.iter().find(|entry| entry.tag == tag)?.value)
    }

    /// The loader makes most of these absolute, but not in a read-only dynamic section.
    fn address(&self, tag: u64) -> Option<usize> {
        let address = self.value(tag)?;
        let bias = self.object.bias;
        Some(if address < bias { address + bias } else { address })
    }

    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: both hash tables are read as the loader itself reads them.
        unsafe {
            if let Some(table) = self.address(DT_HASH) {
                return Some((*(table as *const HashTable)).symbols as usize);
            }
            let table = self.address(DT_GNU_HASH)? as *const GnuHashTable;
            let buckets = table.add(1).cast::<u64>().add((*table).filter_words as usize).cast::<u32>();
            let buckets = slice::from_raw_parts(buckets, (*table).buckets as usize);
            let first = (*table).first_symbol as usize;
            let mut last = (*buckets.iter().max()? as usize).checked_sub(first)?;
            // A chain's last entry has its lowest bit set.
            while *buckets.as_ptr_range().end.add(last) & 1 == 0 {
                last += 1;
            }
            Some(first + last + 1)
        }
    }

    /// # Safety
    /// `offset` is from this object's own tables.
    unsafe fn name(&self, offset: usize) -> Option<&'static str> {
        // SAFETY: as the caller promises.
        unsafe { CStr::from_ptr((self.address(DT_STRTAB)? + offset) as *const _) }.to_str().ok()
    }

    /// # Safety
    /// `index` is from this object's own hash table or relocations.
    unsafe fn symbol(&self, index: usize) -> Option<(&'static str, &'static Symbol)> {
        // SAFETY: as the caller promises.
        unsafe {
            let symbol = &*(self.address(DT_SYMTAB)? as *const Symbol).add(index);
            Some((self.name(symbol.name as usize)?, symbol))
        }
    }

    /// The exported functions whose names start with `prefix`.
    pub fn exports(&self, prefix: &str) -> Vec<Export> {
        let mut exports = Vec::new();
        for index in 0..self.symbol_count().unwrap_or(0) {
            // SAFETY: the hash table counts the symbols.
            let Some((name, symbol)) = (unsafe { self.symbol(index) }) else { continue };
            let start = self.object.bias + symbol.value;
            let in_code = self.object.has_code(start) && self.object.has_code(start + symbol.size.max(1) - 1);
            if symbol.is_function() && symbol.is_defined() && in_code && name.starts_with(prefix) {
                // SAFETY: the range lies in a code segment, which is readable.
                exports.push(Export { name, code: unsafe { slice::from_raw_parts(start as *const u8, symbol.size) } });
            }
        }
        exports
    }

    /// Whether it exports a symbol of this name. A large library has too many to go through, so its hash table is used.
    pub fn defines(&self, name: &str) -> bool {
        let Some(table) = self.address(DT_GNU_HASH) else {
            return self.exports(name).iter().any(|export| export.name == name);
        };
        let table = table as *const GnuHashTable;
        let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the table is read as the loader itself reads it.
        unsafe {
            let buckets = table.add(1).cast::<u64>().add((*table).filter_words as usize).cast::<u32>();
            let chains = buckets.add((*table).buckets as usize);
            let Some(bucket) = hash.checked_rem((*table).buckets) else { return false };
            let mut index = *buckets.add(bucket as usize) as usize;
            while index != 0
                && let Some(link) = index.checked_sub((*table).first_symbol as usize)
            {
                if self.symbol(index).is_some_and(|(own, symbol)| own == name && symbol.is_defined()) {
                    return true;
                }
                // A chain's last entry has its lowest bit set.
                index = if *chains.add(link) & 1 == 0 { index + 1 } else { 0 };
            }
        }
        false
    }

    fn relocations(&self, start: u64, size: u64) -> &'static [Relocation] {
        let Some(start) = self.address(start) else { return &[] };
        let Some(size) = self.value(size) else { return &[] };
        // SAFETY: the dynamic section gives the table's place and its size in bytes.
        unsafe { slice::from_raw_parts(start as *const Relocation, size / size_of::<Relocation>()) }
    }

    /// The places from which it takes the addresses of imported functions with this prefix.
    pub fn imports(&self, prefix: &str) -> Vec<(&'static str, usize)> {
        // The relative relocations come first, name no symbol, and are nearly all of a big library's.
        let general = self.relocations(DT_RELA, DT_RELASZ).iter().skip(self.value(DT_RELACOUNT).unwrap_or(0));
        let mut imports = Vec::new();
        for relocation in self.relocations(DT_JMPREL, DT_PLTRELSZ).iter().chain(general) {
            if relocation.is_import()
                // SAFETY: the index is the relocation's own.
                && let Some((name, symbol)) = unsafe { self.symbol(relocation.symbol as usize) }
                && !symbol.is_defined()
                && name.starts_with(prefix)
            {
                imports.push((name, self.object.bias + relocation.place));
            }
        }
        imports
    }

    pub fn needs(&self, prefix: &str) -> bool {
        for entry in self.entries {
            // SAFETY: such an entry's value is the offset of a name.
            if entry.tag == DT_NEEDED && unsafe { self.name(entry.value) }.unwrap_or_default().starts_with(prefix) {
                return true;
            }
        }
        false
    }
}
