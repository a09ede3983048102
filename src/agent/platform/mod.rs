//! All that is particular to x86-64 Linux with glibc: assembly, system calls, constants and C layouts.

pub mod elf;
pub mod hook_code;
mod libc;
pub mod memory;
pub mod process;
pub mod socket;
pub mod stub_code;
pub mod threads;

pub const PAGE: usize = 4096;
pub const CACHE_LINE: usize = 64;

/// Has the processor fetch this memory in the background.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: it is only a hint, and any address will do.
    unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast()) };
}

/// Keeps the branch that calls it out of the straight path.
#[cold]
#[inline(always)]
pub fn rarely() {}
