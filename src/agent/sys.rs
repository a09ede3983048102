//! The C library, declared by hand because the agent is built without any crate.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};

pub const RTLD_LAZY: c_int = 1;
pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const PROT_EXEC: c_int = 4;
pub const PAGE: usize = 4096;

#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub file_size: u64,
    pub size: u64,
    pub align: u64,
}

#[repr(C)]
pub struct LoadedObject {
    pub bias: usize,
    pub name: *const c_char,
    pub headers: *const ProgramHeader,
    pub count: u16,
    pub adds: u64,
    pub subs: u64,
}

pub type Handler = Option<extern "C" fn()>;

unsafe extern "C" {
    pub static mut environ: *const *const c_char;
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn getppid() -> u32;
    pub safe fn geteuid() -> u32;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn dlerror() -> *const c_char;
    pub fn dladdr1(
        address: *const c_void,
        info: *mut [usize; 4],
        extra: *mut *const crate::elf::Symbol,
        flags: c_int,
    ) -> c_int;
    pub fn dl_iterate_phdr(
        visit: extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub fn mmap(at: *mut c_void, size: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    pub fn mprotect(at: usize, size: usize, protection: c_int) -> c_int;
    pub fn mincore(at: usize, size: usize, pages: *mut u8) -> c_int;
    pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    pub fn close(fd: c_int) -> c_int;
    pub fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    pub fn prctl(option: c_int, ...) -> c_int;
    pub fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    pub fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub fn connect(fd: c_int, address: *const u8, size: c_uint) -> c_int;
    pub fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut [u32; 3], size: *mut c_uint) -> c_int;
    pub fn sendmsg(fd: c_int, message: *const [usize; 7], flags: c_int) -> isize;
    pub fn pthread_key_create(key: *mut c_uint, destructor: extern "C" fn(*mut c_void)) -> c_int;
    pub fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    pub fn pthread_mutex_lock(mutex: *mut [u64; 5]) -> c_int;
    pub fn pthread_mutex_timedlock(mutex: *mut [u64; 5], deadline: *const [u64; 2]) -> c_int;
    pub fn pthread_mutex_unlock(mutex: *mut [u64; 5]) -> c_int;
    pub fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> c_int;
    pub fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    pub fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    pub fn _Unwind_GetIP(context: *mut c_void) -> usize;
    pub fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

pub fn tid() -> u32 {
    // SAFETY: gettid takes no arguments. Older C libraries have no function for it.
    unsafe { syscall(186) as u32 }
}

/// Monotonic nanoseconds.
pub fn now() -> u64 {
    let mut time = [0; 2];
    // SAFETY: `time` has the layout of a timespec.
    unsafe { clock_gettime(1, &raw mut time) };
    time[0] * 1_000_000_000 + time[1]
}

/// The address of a global symbol, or 0.
pub fn global(name: &CStr) -> usize {
    // SAFETY: the name is a C string. The error is taken, so that the program does not find it.
    unsafe {
        let address = dlsym(std::ptr::null_mut(), name.as_ptr());
        if address.is_null() {
            dlerror();
        }
        address as usize
    }
}

/// Reads memory that may not exist: a failed call's argument, or what a handle points to.
pub fn peek<const N: usize>(address: u64) -> Option<[u32; N]> {
    let start = address as usize & !(PAGE - 1);
    let size = (address as usize).checked_add(4 * N)? - start;
    let mut pages = [0u8; 2];
    // SAFETY: `mincore` fails unless the whole range is mapped, and it spans at most two pages.
    unsafe {
        (start > 0 && size <= 2 * PAGE && mincore(start, size, pages.as_mut_ptr()) == 0)
            .then(|| (address as *const [u32; N]).read_unaligned())
    }
}

/// Puts `errno` back as it was when this was made.
pub struct Errno(c_int);

impl Errno {
    pub fn keep() -> Errno {
        // SAFETY: the pointer is this thread's own `errno`.
        Errno(unsafe { *__errno_location() })
    }
}

impl Drop for Errno {
    fn drop(&mut self) {
        // SAFETY: the pointer is this thread's own `errno`.
        unsafe { *__errno_location() = self.0 };
    }
}

/// Keeps the branch that calls it out of the straight path.
#[cold]
#[inline(always)]
pub fn rarely() {}
