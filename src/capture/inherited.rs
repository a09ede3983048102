//! What ctxtop was started with: ignored and blocked signals, and closed standard streams. Rust and ctxtop
//! both change these, and a program must start as it would have without us.
#![allow(unsafe_code)]

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

struct Inherited {
    ignored: Vec<Signal>,
    blocked: SigSet,
    closed: Vec<i32>,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Before `main`, Rust ignores SIGPIPE and opens the standard streams that are closed. This runs earlier.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    let blocked = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
    let mut ignored = Vec::new();
    let mut closed = Vec::new();
    for each in Signal::iterator() {
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(each as i32, std::ptr::null(), &raw mut action);
            action
        };
        if action.sa_sigaction == libc::SIG_IGN {
            ignored.push(each);
        }
    }
    for stream in libc::STDIN_FILENO..=libc::STDERR_FILENO {
        // SAFETY: it only reads the descriptor's flags.
        if unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0 {
            closed.push(stream);
        }
    }
    // While it is ignored, the system throws our children's exit statuses away.
    set_default(Signal::SIGCHLD);
    let _ = INHERITED.set(Inherited { ignored, blocked, closed });
}

pub fn set_default(each: Signal) {
    // SAFETY: no handler is installed.
    let _ = unsafe { signal(each, SigHandler::SigDfl) };
}

/// This also has the command started by `execvp`, which gives a script with no `#!` to the shell.
pub fn pass_on(command: &mut Command) {
    let restore = || {
        let Some(inherited) = INHERITED.get() else { return Ok(()) };
        for each in &inherited.ignored {
            // SAFETY: no handler is installed.
            unsafe { signal(*each, SigHandler::SigIgn) }?;
        }
        for stream in &inherited.closed {
            // SAFETY: nothing in the child uses it again.
            unsafe { libc::close(*stream) };
        }
        Ok(inherited.blocked.thread_set_mask()?)
    };
    // SAFETY: these are plain system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(restore) };
}
