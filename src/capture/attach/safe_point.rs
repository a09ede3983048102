//! Whether a stopped thread may be borrowed: it must hold none of the locks that starting a thread takes.

use super::target::{Target, is_c_library};
use crate::capture::procfs::{self, Mapping};
use libc::user_regs_struct;
use std::os::unix::fs::FileExt;
use std::time::Duration;

pub const RESTART_SYS: i64 = -512;
pub const RESTART_UNLESS_HANDLED: i64 = -514;
pub const RESTART_BLOCK: i64 = -516;
/// How long a better thread is looked for, before one that is running and one whose call needs repair.
const BEFORE_RUNNING: Duration = Duration::from_millis(10);
const BEFORE_REPAIR: Duration = Duration::from_secs(1);
/// The stack that the borrowed thread needs.
const ROOM: u64 = 48 << 10;
/// How much of it is searched for return addresses.
const SEARCHED: u64 = 64 << 10;
/// A callback of `dl_iterate_phdr` has its return address among this many words of the stack.
const CALLBACK_WORDS: usize = 256;
/// `mov $15, %rax; syscall`, to which every signal handler returns.
const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

/// Whether the thread was waiting in a system call that the kernel would now make again.
pub fn is_interrupted(registers: &user_regs_struct) -> bool {
    registers.orig_rax as i64 >= 0 && (RESTART_BLOCK..=RESTART_SYS).contains(&(registers.rax as i64))
}

/// What stopping a thread does to the call that it waits in.
#[derive(Debug, PartialEq)]
enum Wait {
    /// The kernel makes the call again.
    Restarts,
    /// It fails, or comes back short. That is repaired, unless we are killed just then.
    NeedsRepair,
}

/// Returns None for a call that the C library may make while it holds the loader's or the allocator's locks.
fn wait_in(call: u64, [_, second, third, fourth]: [u64; 4]) -> Option<Wait> {
    use libc::*;
    let waits_for_all = |flags: u64| flags as c_int & MSG_WAITALL != 0;
    let operation = second as c_int & FUTEX_CMD_MASK;
    #[allow(non_upper_case_globals, reason = "they are the system's names")]
    match call as c_long {
        // Conditions, semaphores and joins wait with a set of bits. Locks use the plain wait, and so did
        // conditions in older versions, but only a condition waits while the word is 0.
        SYS_futex if operation == FUTEX_WAIT_BITSET || operation == FUTEX_WAIT && third as u32 == 0 => {
            Some(Wait::Restarts)
        }
        SYS_recvfrom if waits_for_all(fourth) => Some(Wait::NeedsRepair),
        SYS_recvmsg if waits_for_all(third) => Some(Wait::NeedsRepair),
        SYS_epoll_wait | SYS_epoll_pwait | SYS_rt_sigtimedwait | SYS_write | SYS_writev | SYS_sendto | SYS_sendmsg
        | SYS_sendfile => Some(Wait::NeedsRepair),
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_accept | SYS_accept4 | SYS_poll | SYS_ppoll
        | SYS_select | SYS_pselect6 | SYS_nanosleep | SYS_clock_nanosleep | SYS_wait4 | SYS_waitid | SYS_pause
        | SYS_rt_sigsuspend | SYS_restart_syscall => Some(Wait::Restarts),
        _ => None,
    }
}

/// How long to look for a better thread before stopping this one. None if it must be left alone.
pub fn delay_before_stopping(target: &Target, tid: u32) -> Option<Duration> {
    let status = procfs::read(target.pid, &format!("task/{tid}/status"));
    if !procfs::field(&status, "State")?.starts_with(['R', 'S']) {
        return None;
    }
    let line = procfs::read(target.pid, &format!("task/{tid}/syscall"));
    let mut words = line.split_whitespace();
    // A running thread may be in the middle of any call.
    let Some(Ok(call)) = words.next().map(str::parse::<u64>) else { return Some(BEFORE_RUNNING) };
    let mut args = [0; 4];
    for (arg, word) in args.iter_mut().zip(words) {
        *arg = u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()?;
    }
    Some(if wait_in(call, args)? == Wait::Restarts { Duration::ZERO } else { BEFORE_REPAIR })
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

/// `in_call` says that the thread was in the middle of a system call.
pub fn is_safe(target: &Target, mappings: &[Mapping], tid: u32, registers: &user_regs_struct, in_call: bool) -> bool {
    let find = |address: u64| mappings.iter().find(|mapping| mapping.range.contains(&address));
    let Some(code) = find(registers.rip) else { return false };
    let Some(stack) = find(registers.rsp) else { return false };
    // A thread's own stack holds its control block. Any other may be a coroutine's, and tiny.
    let roomy = stack.is_named("[stack]")
        || stack.range.contains(&registers.fs_base) && registers.rsp - stack.range.start >= ROOM;
    let waiting = is_c_library(code)
        && !code.is_named("ld-")
        && in_call
        && wait_in(registers.orig_rax, [registers.rdi, registers.rsi, registers.rdx, registers.r10]).is_some();
    if !roomy || !waiting && target.may_hold_locks(code) {
        return false;
    }
    let top = registers.rsp & !7;
    let words = target.words(top, (stack.range.end - top).min(SEARCHED) / 8);
    let listing = target.function("dl_iterate_phdr").unwrap_or_default();
    let in_callback =
        !waiting && words.iter().take(CALLBACK_WORDS).any(|word| *word > listing.start && listing.contains(word));
    !in_callback && !is_in_handler(target, tid, &words, mappings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_condition_is_an_idle_wait_and_a_lock_is_not() {
        let plain_wait = |expected| wait_in(libc::SYS_futex as u64, [0, libc::FUTEX_PRIVATE_FLAG as u64, expected, 0]);
        assert_eq!([plain_wait(0), plain_wait(2)], [Some(Wait::Restarts), None]);
    }
}
