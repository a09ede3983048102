//! The C library and the unwinder, declared by hand because the agent is built without any crate.

use super::elf::{LoadedObject, Symbol};
use std::ffi::{c_char, c_int, c_long, c_uint, c_void};

pub const SYS_NANOSLEEP: c_long = 35;
pub const SYS_GETTID: c_long = 186;
pub const SYS_FUTEX: c_long = 202;
pub const SYS_PROCESS_VM_READV: c_long = 310;
pub const SYS_MEMFD_CREATE: c_long = 319;

pub const EPERM: c_int = 1;
pub const EACCES: c_int = 13;
pub const ENOSYS: c_int = 38;
pub const AT_RANDOM: usize = 25;
pub const O_PATH: c_int = 0o10000000;
pub const CLOCK_REALTIME: c_int = 0;
pub const CLOCK_MONOTONIC: c_int = 1;
pub const RLIMIT_FSIZE: c_int = 1;
pub const PR_SET_NAME: c_int = 15;
pub const PR_GET_NAME: c_int = 16;
pub const RTLD_LAZY: c_int = 1;
pub const RTLD_DL_SYMENT: c_int = 1;

pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const PROT_EXEC: c_int = 4;
pub const MAP_SHARED: c_int = 1;
pub const MAP_PRIVATE: c_int = 2;
pub const MAP_FIXED: c_int = 0x10;
pub const MAP_ANONYMOUS: c_int = 0x20;
pub const MAP_NORESERVE: c_int = 0x4000;
pub const MAP_FAILED: *mut u8 = usize::MAX as *mut u8;

pub const MFD_CLOEXEC: c_uint = 1;
pub const MFD_ALLOW_SEALING: c_uint = 2;
pub const F_DUPFD_CLOEXEC: c_int = 1030;
pub const F_ADD_SEALS: c_int = 1033;
pub const F_SEAL_SEAL: c_int = 1;
pub const F_SEAL_SHRINK: c_int = 2;
pub const F_SEAL_GROW: c_int = 4;

pub const AF_UNIX: u16 = 1;
pub const SOCK_STREAM: c_int = 1;
pub const SOCK_NONBLOCK: c_int = 0o4000;
pub const SOCK_CLOEXEC: c_int = 0o2000000;
pub const SOL_SOCKET: c_int = 1;
pub const SO_PEERCRED: c_int = 17;
pub const SCM_RIGHTS: c_int = 1;
pub const MSG_NOSIGNAL: c_int = 0x4000;

pub const SIGILL: c_int = 4;
pub const SIGTRAP: c_int = 5;
pub const SIGBUS: c_int = 7;
pub const SIGFPE: c_int = 8;
pub const SIGSEGV: c_int = 11;
pub const SIGSYS: c_int = 31;
pub const SIG_BLOCK: c_int = 0;
pub const SIG_SETMASK: c_int = 2;
pub const PTHREAD_CANCEL_DISABLE: c_int = 1;
pub const PTHREAD_MUTEX_RECURSIVE: c_int = 1;

pub const URC_NO_REASON: c_int = 0;
pub const URC_END_OF_STACK: c_int = 5;

#[repr(C)]
#[derive(Default)]
pub struct Timespec {
    pub seconds: u64,
    pub nanoseconds: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct Rlimit {
    pub soft: u64,
    pub hard: u64,
}

#[repr(C)]
pub struct Iovec {
    pub base: usize,
    pub length: usize,
}

#[repr(C)]
pub struct SockaddrUn {
    pub family: u16,
    pub path: [u8; 108],
}

#[repr(C)]
#[derive(Default)]
pub struct Ucred {
    pub pid: u32,
    pub uid: u32,
    pub gid: u32,
}

/// A `cmsghdr` with one descriptor.
#[repr(C)]
pub struct Rights {
    pub length: usize,
    pub level: c_int,
    pub kind: c_int,
    pub descriptor: c_int,
}

#[repr(C)]
pub struct Msghdr {
    pub name: *const c_void,
    pub name_length: c_uint,
    pub data: *const Iovec,
    pub data_count: usize,
    pub control: *const Rights,
    pub control_length: usize,
    pub flags: c_int,
}

#[repr(C)]
#[derive(Default)]
pub struct Sigset([u64; 16]);

/// All zeros is an unlocked default mutex.
#[repr(C)]
pub struct PthreadMutex {
    pub state: [c_int; 4],
    pub kind: c_int,
    pub spins: c_int,
    pub list: [usize; 2],
}

#[repr(C)]
#[derive(Default)]
pub struct DlInfo {
    pub file_name: usize,
    pub file_base: usize,
    pub symbol_name: usize,
    pub symbol_address: usize,
}

pub type Visitor = extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int;

unsafe extern "C" {
    pub static mut environ: *const *const c_char;
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn getauxval(key: usize) -> usize;
    pub safe fn getppid() -> u32;
    pub safe fn geteuid() -> u32;
    pub safe fn sched_yield() -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn dlerror() -> *const c_char;
    pub fn dladdr1(address: usize, info: &mut DlInfo, symbol: &mut *const Symbol, flags: c_int) -> c_int;
    pub fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int;
    pub fn mmap(at: *mut u8, size: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut u8;
    pub fn munmap(at: *mut u8, size: usize) -> c_int;
    pub fn mprotect(at: usize, size: usize, protection: c_int) -> c_int;
    pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut Rlimit) -> c_int;
    pub fn prctl(option: c_int, ...) -> c_int;
    pub safe fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
    pub safe fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub fn connect(fd: c_int, address: &SockaddrUn, size: c_uint) -> c_int;
    pub fn getsockopt(fd: c_int, level: c_int, name: c_int, value: &mut Ucred, size: &mut c_uint) -> c_int;
    pub fn sendmsg(fd: c_int, message: &Msghdr, flags: c_int) -> isize;
    pub safe fn sigfillset(set: &mut Sigset) -> c_int;
    pub safe fn sigdelset(set: &mut Sigset, signal: c_int) -> c_int;
    pub safe fn pthread_sigmask(how: c_int, set: &Sigset, old: Option<&mut Sigset>) -> c_int;
    pub safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
    pub fn pthread_create(
        thread: &mut usize,
        attributes: *const c_void,
        body: extern "C" fn(usize) -> usize,
        argument: usize,
    ) -> c_int;
    pub fn pthread_detach(thread: usize) -> c_int;
    pub safe fn pthread_key_create(key: &mut c_uint, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    pub safe fn pthread_getspecific(key: c_uint) -> *mut c_void;
    pub fn pthread_setspecific(key: c_uint, value: *mut c_void) -> c_int;
    pub fn pthread_mutex_lock(mutex: *mut PthreadMutex) -> c_int;
    pub fn pthread_mutex_timedlock(mutex: *mut PthreadMutex, deadline: &Timespec) -> c_int;
    pub fn pthread_mutex_unlock(mutex: *mut PthreadMutex) -> c_int;
    pub safe fn pthread_atfork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) -> c_int;
    pub safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    pub fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    pub fn _Unwind_GetIP(context: *mut c_void) -> usize;
    pub fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}
