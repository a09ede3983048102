//! Mappings, and reading memory that may not be there.

use super::PAGE;
use super::libc::{self, Iovec, Rlimit};
use super::threads::Errno;
use std::ffi::{CStr, c_int};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
const ZEROS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// Has the kernel copy from `address`, so that a bad one gives an error and no crash.
fn copy_from(address: u64, bytes: &mut [u8]) -> Result<(), c_int> {
    let _errno = Errno::keep();
    let local = Iovec { base: bytes.as_mut_ptr() as usize, length: bytes.len() };
    let remote = Iovec { base: address as usize, length: bytes.len() };
    let pid = std::process::id() as usize;
    // SAFETY: the kernel writes only into `bytes`.
    match unsafe { libc::syscall(libc::SYS_PROCESS_VM_READV, pid, &local, 1usize, &remote, 1usize, 0usize) } {
        -1 => Err(Errno::now()),
        copied if copied as usize == bytes.len() => Ok(()),
        _ => Err(libc::EFAULT),
    }
}

/// Reads through a pointer that is not to be trusted: a refused call's argument, or a handle.
pub fn peek<const N: usize>(address: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    copy_from(address, &mut bytes).ok().and(Some(bytes))
}

/// The same for up to a page of bytes that may run past the end of their mapping.
pub fn peek_some(address: u64, bytes: &mut [u8]) {
    let (first, rest) = bytes.split_at_mut(bytes.len().min(PAGE - address as usize % PAGE));
    let _ = copy_from(address, first).and_then(|()| copy_from(address + first.len() as u64, rest));
}

/// Whether reading there is sure to crash.
pub fn is_unreadable(address: usize) -> bool {
    copy_from(address as u64, &mut [0]) == Err(libc::EFAULT)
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
        }
    }
}
