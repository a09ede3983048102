//! Passes on the signals that were sent to ctxtop alone. Those sent to its process group, by a
//! terminal or a job runner, reach the program by themselves and must not come twice.
#![allow(unsafe_code)]

use super::procfs::{self, Identity};
use crate::event::Pid;
use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, kill};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// A process in our group that blocks every signal. A signal does not say to whom else it was sent,
/// but if it is pending there, it went to the whole group. It ends when we do.
struct GroupProbe(Child);

impl GroupProbe {
    fn spawn() -> Option<GroupProbe> {
        let mut cat = Command::new("cat");
        // SAFETY: changing the signal mask is safe between fork and exec.
        unsafe { cat.pre_exec(|| Ok(SigSet::all().thread_block()?)) };
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(GroupProbe)
    }

    fn has_seen(&self, signal: i32) -> bool {
        let status = procfs::read(Pid(self.0.id()), "status");
        procfs::signal_mask(&status, "ShdPnd").is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }
}

impl Drop for GroupProbe {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

pub fn forward_to(pid: Pid) -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let (program, mut probe) = (Identity::of(pid), GroupProbe::spawn());
    std::thread::spawn(move || {
        loop {
            let mut taken: Vec<i32> = signals.wait().collect();
            // `timeout` signals its child first, and then the group.
            std::thread::sleep(Duration::from_millis(10));
            taken.extend(signals.pending());
            taken.dedup();
            let earlier = std::mem::replace(&mut probe, GroupProbe::spawn());
            let target = nix::unistd::Pid::from_raw(pid.0 as i32);
            let shares_group = nix::unistd::getpgid(Some(target)) == Ok(nix::unistd::getpgrp());
            taken.retain(|signal| !(shares_group && earlier.as_ref().is_some_and(|earlier| earlier.has_seen(*signal))));
            for signal in taken.into_iter().filter(|_| program.is_some_and(|program| program.is_alive())) {
                let _ = kill(target, Signal::try_from(signal).ok());
            }
        }
    });
    Ok(())
}
