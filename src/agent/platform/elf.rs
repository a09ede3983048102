//! ELF's layouts and constants, and the loader's list of objects.

use super::libc::{self, PthreadMutex};
use std::ffi::{c_char, c_int, c_void};
use std::mem::offset_of;

pub const PT_LOAD: u32 = 1;
pub const PT_DYNAMIC: u32 = 2;
pub const PT_NOTE: u32 = 4;
pub const PT_GNU_RELRO: u32 = 0x6474_e552;
pub const PF_X: u32 = 1;
pub const PF_W: u32 = 2;

pub const DT_NULL: u64 = 0;
pub const DT_NEEDED: u64 = 1;
pub const DT_PLTRELSZ: u64 = 2;
pub const DT_HASH: u64 = 4;
pub const DT_STRTAB: u64 = 5;
pub const DT_SYMTAB: u64 = 6;
pub const DT_RELA: u64 = 7;
pub const DT_RELASZ: u64 = 8;
pub const DT_JMPREL: u64 = 23;
pub const DT_GNU_HASH: u64 = 0x6fff_fef5;
pub const DT_RELACOUNT: u64 = 0x6fff_fff9;

const STT_FUNC: u8 = 2;
const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;

#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: usize,
    pub physical: u64,
    pub file_size: u64,
    pub size: usize,
    pub align: u64,
}

#[repr(C)]
pub struct Dynamic {
    pub tag: u64,
    pub value: usize,
}

#[repr(C)]
pub struct Symbol {
    pub name: u32,
    info: u8,
    other: u8,
    section: u16,
    pub value: usize,
    pub size: usize,
}

impl Symbol {
    pub fn is_function(&self) -> bool {
        self.info & 0xf == STT_FUNC
    }

    pub fn is_defined(&self) -> bool {
        self.section != 0
    }
}

#[repr(C)]
pub struct Relocation {
    pub place: usize,
    kind: u32,
    pub symbol: u32,
    addend: i64,
}

impl Relocation {
    /// Whether its place receives the address of its symbol.
    pub fn is_import(&self) -> bool {
        matches!(self.kind, R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)
    }
}

#[repr(C)]
pub struct HashTable {
    pub buckets: u32,
    pub symbols: u32,
}

/// The filter's words follow it, then the buckets, then the chains.
#[repr(C)]
pub struct GnuHashTable {
    pub buckets: u32,
    pub first_symbol: u32,
    pub filter_words: u32,
    pub filter_shift: u32,
}

/// `dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub bias: usize,
    pub name: *const c_char,
    pub headers: *const ProgramHeader,
    pub count: u16,
    /// How many objects have been loaded so far.
    pub loads: u64,
}

/// Calls `visit` for each object, while none can be loaded or unloaded, until it returns false.
pub fn each_object(mut visit: &mut dyn FnMut(&LoadedObject) -> bool) {
    extern "C" fn step(object: &LoadedObject, _size: usize, data: *mut c_void) -> c_int {
        // SAFETY: `data` is the closure below, and it outlives the iteration.
        let visit = unsafe { &mut *data.cast::<&mut dyn FnMut(&LoadedObject) -> bool>() };
        c_int::from(!visit(object))
    }
    // SAFETY: `step` expects exactly this pointer.
    unsafe { libc::dl_iterate_phdr(step, (&raw mut visit).cast()) };
}

/// In the loader's private state, the count of loads follows the last of its locks.
#[repr(C)]
struct LockAndCount {
    lock: PthreadMutex,
    loads: u64,
}

/// Where the loader keeps `LoadedObject::loads`, if exactly one word of its state fits.
pub fn find_load_count() -> Option<usize> {
    let state = super::process::global(c"_rtld_global")?;
    let mut found = Vec::new();
    each_object(&mut |object| {
        for start in (state.start..state.end.saturating_sub(size_of::<LockAndCount>())).step_by(size_of::<u64>()) {
            // SAFETY: it lies within the symbol, and any bytes are valid for it.
            let candidate = unsafe { (start as *const LockAndCount).read_volatile() };
            if candidate.loads == object.loads && candidate.lock.kind == libc::PTHREAD_MUTEX_RECURSIVE {
                found.push(start + offset_of!(LockAndCount, loads));
            }
        }
        false
    });
    if found.len() == 1 { found.pop() } else { None }
}
