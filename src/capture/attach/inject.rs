//! Starts a thread in another process, which loads the agent.
//!
//! One of its threads is borrowed, only to call `pthread_create`. The borrowed thread saves and
//! restores itself, and a single `PTRACE_SETREGS` sets it off. So whenever ctxtop is killed, the
//! thread has either not been changed, or finds its own way back.
#![allow(unsafe_code)]

use super::safe_point::{self, RESTART_BLOCK, RESTART_UNLESS_HANDLED};
use super::short_call::{self, RED_ZONE};
use super::stub::{self, Stub};
use super::target::Target;
use crate::capture::procfs::{self, Mapping};
use crate::event::Pid;
use crate::event::wire::{AGENT_PREFIX, Hints};
use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::sys::ptrace;
use std::path::Path;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(3);

/// Returns how long the borrowed thread was stopped. `entry` is that of an agent that is loaded already.
pub fn inject(pid: Pid, agent: &Path, entry: Option<u64>, hints: Hints) -> Result<Duration> {
    ensure!(
        std::is_x86_feature_detected!("xsave"),
        "this processor cannot save a thread's vector state. Use `ctxtop run`"
    );
    let target = Target::inspect(pid)?;
    if let Some(entry) = entry {
        let holds_it =
            |mapping: &Mapping| mapping.executable && mapping.is_named(AGENT_PREFIX) && mapping.range.contains(&entry);
        ensure!(procfs::mappings(pid).iter().any(holds_it), "its agent's memory is damaged. Restart it");
    }
    let stub = stub::place(&target, agent, entry, hints)?;
    // A thread that does not stop cannot be let go, except by the end of the thread that traces it.
    std::thread::scope(|scope| scope.spawn(|| borrow_some_thread(&target, stub)).join())
        .ok()
        .context("the attach failed")?
}

fn borrow_some_thread(target: &Target, stub: Stub) -> Result<Duration> {
    let (began, mut longest) = (Instant::now(), Duration::ZERO);
    while began.elapsed() < PATIENCE {
        let mappings = procfs::mappings(target.pid);
        ensure!(!mappings.is_empty(), "it has ended");
        for tid in procfs::threads(target.pid) {
            if safe_point::delay_before_stopping(target, tid).is_none_or(|delay| began.elapsed() < delay) {
                continue;
            }
            let tried = Instant::now();
            let borrowed = try_thread(target, &mappings, tid, stub)?;
            longest = longest.max(tried.elapsed());
            if borrowed {
                return Ok(longest);
            }
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    bail!(
        "none of its threads reached a point where it is safe to borrow within {} s. Nothing was changed: try again, or start it with `ctxtop run`",
        PATIENCE.as_secs()
    )
}

/// Waits for a traced thread to stop. Returns the signal that it was about to take, or 0 if it
/// stopped for us, or None if it has ended.
fn await_stop(tid: nix::unistd::Pid) -> Result<Option<i32>> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let mut status = 0;
        // SAFETY: `status` is valid for the call. nix's wrapper cannot represent real-time signals.
        match unsafe { libc::waitpid(tid.as_raw(), &raw mut status, libc::__WALL | libc::WNOHANG) } {
            0 => std::thread::sleep(Duration::from_micros(20)),
            ..0 => return Ok(None),
            _ if !libc::WIFSTOPPED(status) => return Ok(None),
            _ if status >> 16 != libc::PTRACE_EVENT_STOP => return Ok(Some(libc::WSTOPSIG(status))),
            _ if libc::WSTOPSIG(status) == libc::SIGTRAP => return Ok(Some(0)),
            _ => bail!("it was stopped meanwhile. Continue it first with `kill -CONT`"),
        }
    }
    bail!("one of its threads is stuck in the kernel. Nothing was changed: try again later")
}

fn try_thread(target: &Target, mappings: &[Mapping], tid: u32, stub: Stub) -> Result<bool> {
    let thread = nix::unistd::Pid::from_raw(tid as i32);
    match ptrace::seize(thread, ptrace::Options::empty()) {
        Ok(()) => {}
        // A thread that is ending refuses too, but then its process's memory would not have opened.
        Err(Errno::EPERM)
            if tid == target.pid.0 && procfs::Identity::of(target.pid).is_some_and(|process| process.is_alive()) =>
        {
            super::refusal::check_traceable(target.pid)?;
            bail!(super::refusal::denied())
        }
        Err(_) => return Ok(false),
    }
    let _ = ptrace::interrupt(thread);
    let Some(signal) = await_stop(thread)? else { return Ok(false) };
    let borrowed = divert(target, mappings, tid, signal, stub).unwrap_or(false);
    // SAFETY: it takes no pointers. A signal that was on its way is handed back.
    unsafe { libc::ptrace(libc::PTRACE_DETACH, thread.as_raw(), 0usize, signal as usize) };
    Ok(borrowed)
}

/// Whether a signal is on its way to a handler, and so would have ended the call without us.
fn awaits_handler(target: &Target, tid: u32, signal: i32) -> bool {
    let status = procfs::read(target.pid, &format!("task/{tid}/status"));
    let mask = |name| procfs::signal_mask(&status, name).unwrap_or(0);
    let taken = if signal > 0 { 1 << (signal - 1) } else { 0 };
    (taken | mask("SigPnd") | mask("ShdPnd")) & !mask("SigBlk") & mask("SigCgt") != 0
}

/// Undoes what the stop did to the thread's system call, and points the thread at the stub if it is at a
/// safe point. `signal` is the one that it was about to take, or 0.
fn divert(target: &Target, mappings: &[Mapping], tid: u32, signal: i32, stub: Stub) -> Result<bool> {
    let thread = nix::unistd::Pid::from_raw(tid as i32);
    let mut stopped = ptrace::getregs(thread)?;
    // A few calls, such as `epoll_wait`, fail when a thread is merely stopped. They must not.
    let is_in_call = stopped.orig_rax as i64 >= 0;
    if is_in_call && stopped.rax as i64 == -i64::from(libc::EINTR) && stopped.orig_rax != libc::SYS_close as u64 {
        stopped.rax = RESTART_UNLESS_HANDLED as u64;
        ptrace::setregs(thread, stopped)?;
    }
    let mut registers = stopped;
    let mut is_waiting = safe_point::is_interrupted(&stopped);
    if let Some(resumed) = short_call::resumed(target, &stopped, stub.finish_call)?
        && !awaits_handler(target, tid, signal)
    {
        ptrace::setregs(thread, resumed)?;
        (registers, is_waiting) = (resumed, true);
    }
    if signal != 0 || !safe_point::is_safe(target, mappings, tid, &stopped, is_waiting) {
        return Ok(false);
    }
    // What the kernel would do on the way back: make the call again, or finish what is left of it.
    if safe_point::is_interrupted(&registers) {
        registers.rax =
            if registers.rax as i64 == RESTART_BLOCK { libc::SYS_restart_syscall as u64 } else { registers.orig_rax };
        registers.rip -= 2;
    }
    let return_address = registers.rip;
    registers.rsp -= RED_ZONE;
    short_call::push(target, &mut registers, &[return_address])?;
    (registers.rip, registers.orig_rax) = (stub.start_thread, u64::MAX);
    ptrace::setregs(thread, registers)?;
    Ok(true)
}
