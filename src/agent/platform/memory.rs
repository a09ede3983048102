//! Mappings, and reading memory that may not be there.

use super::PAGE;
use super::libc::{self, Iovec, Rlimit};
use super::threads::Errno;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The kernel has refused to read memory for us, or to let us write to code or imports.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
const ZEROS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

pub fn was_refused() -> bool {
    WAS_REFUSED.load(Relaxed)
}

/// Has the kernel copy from `address` as far as it can be read, so that a bad one does not crash. Returns how far.
pub fn peek_some(address: u64, bytes: &mut [u8]) -> usize {
    let _errno = Errno::keep();
    let local = Iovec { base: bytes.as_mut_ptr() as usize, length: bytes.len() };
    let remote = Iovec { base: address as usize, length: bytes.len() };
    let pid = std::process::id() as usize;
    // SAFETY: the kernel writes only into `bytes`.
    let copied = unsafe { libc::syscall(libc::SYS_PROCESS_VM_READV, pid, &local, 1usize, &remote, 1usize, 0usize) };
    if copied < 0 && [libc::EPERM, libc::EACCES, libc::ENOSYS].contains(&Errno::now()) {
        WAS_REFUSED.store(true, Relaxed);
    }
    copied.max(0) as usize
}

/// Reads through a pointer that is not to be trusted: a refused call's argument, or a handle.
pub fn peek<const N: usize>(address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (peek_some(address, &mut bytes) == N).then_some(bytes)
}

/// Has the kernel add 0 to a word, and wake nobody.
pub fn is_writable(address: usize) -> bool {
    const WAKE_OP_PRIVATE: usize = 5 | 128;
    const ADD_ZERO: usize = 1 << 28;
    let _errno = Errno::keep();
    // SAFETY: the addition is atomic and changes nothing, and a bad address gives an error.
    unsafe { libc::syscall(libc::SYS_FUTEX, address, WAKE_OP_PRIVATE, 0usize, 0usize, address, ADD_ZERO) >= 0 }
}

fn unless_failed(address: *mut u8) -> Option<*mut u8> {
    (address != libc::MAP_FAILED).then_some(address)
}

/// Fresh pages of zeros.
pub fn map(size: usize) -> Option<*mut u8> {
    // SAFETY: it makes a new mapping, and touches no other.
    unless_failed(unsafe { libc::mmap(std::ptr::null_mut(), size, READ_WRITE, ZEROS, -1, 0) })
}

pub fn map_shared(file: &File, size: usize) -> Option<*mut u8> {
    // SAFETY: it makes a new mapping, and touches no other.
    unless_failed(unsafe { libc::mmap(std::ptr::null_mut(), size, READ_WRITE, libc::MAP_SHARED, file.as_raw_fd(), 0) })
}

/// # Safety
/// The range is a mapping of ours that nothing uses any more.
pub unsafe fn unmap(address: *mut u8, size: usize) {
    // SAFETY: as the caller promises.
    unsafe { libc::munmap(address, size) };
}

/// Puts private zeros in the place of a mapping.
///
/// # Safety
/// The range is a mapping of ours, and all zeros is valid for whoever still uses it.
pub unsafe fn replace_with_zeros(address: *mut u8, size: usize) {
    // SAFETY: as the caller promises.
    unsafe { libc::mmap(address, size, READ_WRITE, ZEROS | libc::MAP_FIXED | libc::MAP_NORESERVE, -1, 0) };
}

/// Growing a file past this would kill the program with SIGXFSZ.
pub fn largest_file() -> u64 {
    let mut limit = Rlimit::default();
    libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
    limit.soft
}

/// A memory file of a size that cannot change, at a descriptor from `lowest` on if one is free.
pub fn sealed_file(name: &CStr, size: u64, lowest: c_int) -> Option<File> {
    // SAFETY: plain system calls, and each new descriptor gets one owner.
    unsafe {
        let made = libc::syscall(libc::SYS_MEMFD_CREATE, name.as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
        if made < 0 {
            return None;
        }
        let mut file = File::from_raw_fd(made as c_int);
        let moved = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest);
        if moved >= 0 {
            file = File::from_raw_fd(moved);
        }
        file.set_len(size).ok()?;
        libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SEAL | libc::F_SEAL_SHRINK | libc::F_SEAL_GROW);
        Some(file)
    }
}

/// What pages that cannot be written hold.
#[derive(Clone, Copy)]
pub enum ReadOnly {
    Code,
    Data,
}

/// Runs `write` while the pages of `range` are writable.
///
/// # Safety
/// The pages are mapped and hold what `pages` says. They then keep every right, so other threads run on.
pub unsafe fn while_writable(range: Range<usize>, pages: ReadOnly, write: impl FnOnce()) {
    let rights = match pages {
        ReadOnly::Code => libc::PROT_READ | libc::PROT_EXEC,
        ReadOnly::Data => libc::PROT_READ,
    };
    let start = range.start & !(PAGE - 1);
    // SAFETY: as the caller promises.
    unsafe {
        if libc::mprotect(start, range.end - start, rights | libc::PROT_WRITE) == 0 {
            write();
            libc::mprotect(start, range.end - start, rights);
        } else {
            WAS_REFUSED.store(true, Relaxed);
        }
    }
}
