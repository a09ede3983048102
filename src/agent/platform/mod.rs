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

/// Keeps the branch that calls it out of the straight path.
#[cold]
#[inline(always)]
pub fn rarely() {}
