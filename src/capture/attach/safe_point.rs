//! Whether a stopped thread may be borrowed: it must hold none of the locks that starting a thread takes.

use super::target::{Target, is_c_library};
use crate::capture::procfs::{self, Mapping};
use libc::user_regs_struct;
use std::os::unix::fs::FileExt;

pub const RESTART_SYS: i64 = -512;
pub const RESTART_UNLESS_HANDLED: i64 = -514;
pub const RESTART_BLOCK: i64 = -516;
/// The stack that the borrowed thread needs.
const ROOM: u64 = 32 << 10;
/// `mov $15, %rax; syscall`, to which every signal handler returns.
const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// Whether the thread was waiting in a system call that the kernel would now make again.
pub fn is_interrupted(registers: &user_regs_struct) -> bool {
    registers.orig_rax as i64 >= 0 && (RESTART_BLOCK..=RESTART_SYS).contains(&(registers.rax as i64))
}

/// Calls that the C library never makes while it holds the loader's or the allocator's locks.
fn is_idle_wait(call: u64, second_argument: u64) -> bool {
    use libc::*;
    match call as c_long {
        // Its own locks use the plain wait. Conditions, semaphores and joins use the one with a bit set.
        libc::SYS_futex => second_argument as c_int & 0x7f == FUTEX_WAIT_BITSET,
        call => [
            SYS_read,
            SYS_readv,
            SYS_recvfrom,
            SYS_recvmsg,
            SYS_accept,
            SYS_accept4,
            SYS_poll,
            SYS_ppoll,
            SYS_select,
            SYS_pselect6,
            SYS_epoll_wait,
            SYS_epoll_pwait,
            SYS_nanosleep,
            SYS_clock_nanosleep,
            SYS_wait4,
            SYS_waitid,
            SYS_pause,
            SYS_rt_sigsuspend,
            SYS_rt_sigtimedwait,
            SYS_restart_syscall,
        ]
        .contains(&call),
    }
}

/// Whether stopping the thread leaves its system call intact. A write that is half done, or a read
/// that waits for all of its bytes, would come back short.
///
/// A few waits fail when their thread is merely stopped. That is repaired, but not if we are killed
/// just then, so they are taken only as a `last_resort`.
pub fn may_interrupt(target: &Target, tid: u32, last_resort: bool) -> bool {
    let line = procfs::read(target.pid, &format!("task/{tid}/syscall"));
    let mut words = line.split_whitespace();
    let Some(Ok(call)) = words.next().map(str::parse::<u64>) else { return true };
    let args: Vec<u64> = words.filter_map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()).collect();
    let flags = match call as libc::c_long {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait | libc::SYS_rt_sigtimedwait => return last_resort,
        libc::SYS_recvfrom => args.get(3),
        libc::SYS_recvmsg => args.get(2),
        _ => None,
    };
    is_idle_wait(call, args.get(1).copied().unwrap_or(0))
        && flags.is_none_or(|flags| *flags as libc::c_int & libc::MSG_WAITALL == 0)
}

/// The words at the top of the thread's stack.
fn stack_words(target: &Target, stack: &Mapping, top: u64, bytes: u64) -> Vec<u64> {
    let mut raw = vec![0; bytes.min(stack.range.end - (top & !7)) as usize];
    let read = target.memory.read_at(&mut raw, top & !7).unwrap_or(0);
    raw[..read].chunks_exact(8).filter_map(|word| word.try_into().ok()).map(u64::from_ne_bytes).collect()
}

/// A handler may have interrupted `malloc`. Its signal is blocked, and its return address is on the
/// stack. Either alone is common outside handlers.
fn is_in_handler(target: &Target, tid: u32, words: &[u64], mappings: &[Mapping]) -> bool {
    let status = procfs::read(target.pid, &format!("task/{tid}/status"));
    let mask = |name| procfs::signal_mask(&status, name).unwrap_or(u64::MAX);
    let library: Vec<&Mapping> =
        mappings.iter().filter(|mapping| mapping.executable && is_c_library(mapping)).collect();
    let returns_from_signal = |address: &u64| {
        let mut code = [0; SIGRETURN.len()];
        library.iter().any(|mapping| mapping.range.contains(address))
            && target.memory.read_exact_at(&mut code, *address).is_ok()
            && code == SIGRETURN
    };
    mask("SigBlk") & mask("SigCgt") != 0 && words.iter().any(returns_from_signal)
}

pub fn is_safe(target: &Target, mappings: &[Mapping], tid: u32, registers: &user_regs_struct) -> bool {
    let find = |address: u64| mappings.iter().find(|mapping| mapping.range.contains(&address));
    let (Some(code), Some(stack)) = (find(registers.rip), find(registers.rsp)) else { return false };
    // A thread's own stack holds its control block. Any other may be a coroutine's, and tiny.
    let roomy = stack.is_named("[stack]")
        || stack.range.contains(&registers.fs_base) && registers.rsp - stack.range.start >= ROOM;
    let waiting = is_c_library(code)
        && !code.is_named("ld-")
        && is_interrupted(registers)
        && is_idle_wait(registers.orig_rax, registers.rsi);
    if !roomy || !waiting && target.may_hold_locks(code) {
        return false;
    }
    let words = stack_words(target, stack, registers.rsp, 64 << 10);
    let listing = target.function("dl_iterate_phdr").unwrap_or_default();
    let in_callback = !waiting && words.iter().take(256).any(|word| *word > listing.start && listing.contains(word));
    !in_callback && !is_in_handler(target, tid, &words, mappings)
}
