//! Makes ctxtop behave towards a shell as the program would.
//!
//! Signals that were sent to ctxtop alone are passed on. Those sent to its process group, by a terminal or a
//! job runner, reach the program by themselves and must not come twice. ctxtop stops when the program does.
#![allow(unsafe_code)]

use super::inherited;
use super::procfs::{self, Identity};
use crate::event::Pid;
use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{getpgid, getpgrp, getppid};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// The hidden subcommand that runs `wake_parent`.
pub const WAKER_COMMAND: &str = "__waker";
/// Each of these takes those of the opposite meaning out of a process's pending set.
const JOB_CONTROL: [i32; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

fn system_pid(pid: Pid) -> nix::unistd::Pid {
    nix::unistd::Pid::from_raw(pid.0 as i32)
}

/// A child of ours that blocks every signal, as we do, and ends when we do.
struct Helper(Child);

impl Helper {
    fn spawn(command: &mut Command) -> Option<Helper> {
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Helper)
    }

    /// A signal does not say to whom else it was sent. But if it is pending in this idle member of our
    /// group, it went to the whole group.
    fn probe() -> Option<Helper> {
        Helper::spawn(&mut Command::new("cat"))
    }

    fn pending_signals(&self) -> u64 {
        procfs::signal_mask(&procfs::read(Pid::new(self.0.id()), "status"), "ShdPnd").unwrap_or(0)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Every signal that is sent to ctxtop, held back to be read.
pub struct Signals(SignalFd);

impl Signals {
    /// It must come before any thread is started.
    pub fn hold() -> Result<Signals> {
        SigSet::all().thread_block()?;
        Ok(Signals(SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?))
    }

    pub fn forward_to(self, pid: Pid) {
        let program = Identity::of_or_gone(pid);
        let mut relay = Relay { signals: self.0, program, probe: Helper::probe(), waker: None };
        std::thread::spawn(move || {
            loop {
                relay.pass_on();
                relay.stop_with_program();
            }
        });
    }
}

struct Relay {
    signals: SignalFd,
    program: Identity,
    probe: Option<Helper>,
    /// The pid of the latest waker.
    waker: Option<u32>,
}

impl Relay {
    /// The signals that have come, except those that are our own business.
    fn take(&self) -> Vec<i32> {
        let mut taken = Vec::new();
        while let Ok(Some(info)) = self.signals.read_signal() {
            let is_about_child = info.ssi_signo == libc::SIGCHLD as u32 && info.ssi_code > 0;
            if !is_about_child && Some(info.ssi_pid) != self.waker {
                taken.push(info.ssi_signo as i32);
            }
        }
        taken
    }

    /// Adds the signals that have come since, and returns the set of those that went to the whole group.
    fn take_rest(&mut self, taken: &mut Vec<i32>) -> u64 {
        let mut sent_to_group = 0;
        // A signal that comes while the probes are changed may be in the new one too.
        loop {
            let earlier = std::mem::replace(&mut self.probe, Helper::probe());
            taken.extend(self.take());
            sent_to_group |= earlier.as_ref().map_or(0, Helper::pending_signals);
            if self.probe.as_ref().is_none_or(|probe| probe.pending_signals() == 0) {
                return sent_to_group;
            }
        }
    }

    /// Waits for signals, and passes on those that the program has not had.
    fn pass_on(&mut self) {
        let _ = poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
        let mut taken = self.take();
        if taken.is_empty() {
            return;
        }
        // `timeout` signals its child first, and then the group.
        std::thread::sleep(Duration::from_millis(10));
        let sent_to_group = self.take_rest(&mut taken);
        let shares_group = getpgid(Some(system_pid(self.program.pid))) == Ok(getpgrp());
        let has_had = |signal: i32| shares_group && sent_to_group >> (signal - 1) & 1 == 1;
        // Only real-time signals queue.
        taken.dedup_by(|a, b| a == b && *a < libc::SIGRTMIN());
        for signal in taken {
            let alike = if JOB_CONTROL.contains(&signal) { &JOB_CONTROL[..] } else { &[signal] };
            if !alike.iter().copied().any(has_had) && self.program.is_alive() {
                // SAFETY: it takes no pointers. nix's wrapper cannot represent real-time signals.
                unsafe { libc::kill(self.program.pid.0 as i32, signal) };
            }
        }
    }

    /// A shell takes the terminal back only when its own child stops.
    fn stop_with_program(&mut self) {
        let pid = self.program.pid;
        let status = waitid(Id::Pid(system_pid(pid)), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG);
        let Ok(WaitStatus::Stopped(_, signal)) = status else { return };
        let mut command = Command::new("/proc/self/exe");
        let Some(waker) = Helper::spawn(command.args([WAKER_COMMAND, &pid.to_string()]).process_group(0)) else {
            return;
        };
        self.waker = Some(waker.0.id());
        if procfs::is_stopped(pid) {
            raise_unhandled(signal);
        }
    }
}

/// Lets a signal have its default effect on ctxtop.
pub fn raise_unhandled(signal: Signal) {
    inherited::set_default(signal);
    let _ = raise(signal);
    let _ = SigSet::from(signal).thread_unblock();
    let _ = SigSet::from(signal).thread_block();
}

/// A stopped ctxtop cannot see the program being continued by its own pid, so this process does.
pub fn wake_parent(program: Pid) {
    let parent = getppid();
    while getppid() == parent
        && Identity::of(program).and_then(|found| found.parent) == Some(Pid::new(parent.as_raw() as u32))
    {
        if !procfs::is_stopped(program) {
            let _ = kill(parent, Signal::SIGCONT);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
