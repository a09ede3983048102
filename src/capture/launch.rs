//! Starts a program with the agent named in its environment, and receives its processes' regions.
#![allow(unsafe_code)]

use super::install::Temporary;
use super::libraries::audit::Audit;
use super::listener::Listener;
use super::poller::{Request, Source};
use super::procfs::{self, Identity};
use super::{Capture, Sink, discovery, inherited};
use crate::blame::command::{self, Entry};
use crate::event::wire::{AGENT_PREFIX, ASKS_VARIABLE, CHAIN_VARIABLE, DEPTH_VARIABLE, INJECTION_VARIABLE};
use crate::event::{Name, Pid, Watch};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

const AUDIT_VARIABLE: &str = "LD_AUDIT";

/// The tool that our agent displaces, if the user's environment names one.
pub fn earlier_injection() -> Option<OsString> {
    match std::env::var_os(INJECTION_VARIABLE) {
        Some(path) if !path.is_empty() && !path.to_string_lossy().contains(AGENT_PREFIX) => Some(path),
        _ => std::env::var_os(CHAIN_VARIABLE),
    }
}

/// Gives a program a session of its own, so that losing our terminal sends it no SIGHUP.
pub fn leave_terminal(command: &mut Command) {
    // SAFETY: `setsid` is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
}

/// A word that Python is given as its script names the program only if there is such a file.
fn name_before_start(words: &[String]) -> Name {
    let command = command::Command { words, executable: &words[0] };
    let name = match command.entry() {
        Entry::Script(script) if !std::path::Path::new(script).exists() => None,
        _ => command.name(|_| true),
    };
    name.unwrap_or(crate::text::file_name(&words[0]).into())
}

/// A program that is ready to be started under watch.
pub struct Launch {
    pub command: Command,
    pub agent: Temporary,
    name: Name,
    listener: Listener,
    audit: Option<Audit>,
}

pub struct Launched {
    pub child: Child,
    /// When it was started, on the agents' clock.
    start: u64,
    agent: Temporary,
    name: Name,
    listener: Listener,
    audit: Option<Audit>,
}

impl Launch {
    pub fn prepare(program: &OsString, arguments: &[OsString]) -> Result<Launch> {
        let agent = Temporary::new()?;
        let listener = Listener::open(agent.folder()).context("cannot open a socket for the agent")?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env(INJECTION_VARIABLE, &agent.path)
            .env_remove(DEPTH_VARIABLE)
            .env_remove(ASKS_VARIABLE);
        inherited::pass_on(&mut command);
        if let Some(earlier) = earlier_injection() {
            command.env(CHAIN_VARIABLE, earlier);
        }
        let words: Vec<String> =
            [program].into_iter().chain(arguments).map(|word| word.to_string_lossy().into_owned()).collect();
        Ok(Launch { command, agent, name: name_before_start(&words), listener, audit: None })
    }

    /// Has the agent look deeper. `depth` is one of `wire::depth`.
    pub fn set_depth(&mut self, depth: u8) {
        self.command.env(DEPTH_VARIABLE, depth.to_string());
    }

    /// Has the agent ask about these calls from its start. They are bits of `wire::asks`.
    pub fn ask_about(&mut self, asks: u32) {
        if asks != 0 {
            self.command.env(ASKS_VARIABLE, asks.to_string());
        }
    }

    /// Has the loader tell of each library, beside any auditor that is there already.
    pub fn follow_libraries(&mut self) -> Result<()> {
        let audit = Audit::open(&self.listener.name).context("cannot open a socket for the auditor")?;
        let mut auditors = self.agent.add_auditor(audit.name)?.into_os_string();
        if let Some(earlier) = std::env::var_os(AUDIT_VARIABLE).filter(|earlier| !earlier.is_empty()) {
            auditors.extend([":".into(), earlier]);
        }
        self.command.env(AUDIT_VARIABLE, auditors);
        self.audit = Some(audit);
        Ok(())
    }

    pub fn spawn(mut self) -> std::io::Result<Launched> {
        let start = super::now();
        Ok(Launched {
            start,
            child: self.command.spawn()?,
            agent: self.agent,
            name: self.name,
            listener: self.listener,
            audit: self.audit,
        })
    }
}

impl Launched {
    pub fn pid(&self) -> Pid {
        Pid::new(self.child.id())
    }

    /// The agent's file must be kept until the capture has ended.
    pub fn capture(self, nvml: super::Nvml, sink: Sink) -> (Capture, Temporary) {
        let root = Identity::of(self.pid());
        let socket = self.listener.name.clone();
        let capture = Capture::start(
            Source::Launched { child: self.child, name: self.name, listener: self.listener },
            self.start,
            nvml,
            sink,
        );
        if let Some(audit) = self.audit {
            audit.spawn(capture.requests.clone());
        }
        if let Some(root) = root {
            discovery::spawn(root, capture.requests.clone(), move |identity, sightings: &mut u32| {
                let Some((reason, is_certain)) = why_unhooked(identity.pid, &socket) else {
                    *sightings = 0;
                    return None;
                };
                *sightings = sightings.saturating_add(1);
                // Once may be the moment in `cuInit` just before the agent loads.
                let needed = if is_certain { 1 } else { 3 };
                (*sightings == needed).then_some(Request::Found(identity, Watch::Unhooked(reason.into())))
            });
        }
        (capture, self.agent)
    }
}

/// Why a process that seems to use CUDA has no agent, and whether that is certain at first sight.
fn why_unhooked(pid: Pid, socket: &str) -> Option<(&'static str, bool)> {
    if !procfs::open_files(pid, "/memfd:ctxtop").is_empty() {
        // The poller ignores this for a process whose region it has.
        return Some((super::listener::UNREACHED, false));
    }
    let unhooked = || {
        let maps = procfs::read(pid, "maps");
        maps.contains("/libcuda.so") && !maps.contains(AGENT_PREFIX)
    };
    if procfs::environment_has(pid, socket.as_bytes()) == Some(false) {
        // A process that has changed its title has overwritten what `/proc` shows of its environment.
        let reason =
            "it loaded the driver after something had cleared or changed CUDA_INJECTION64_PATH. Pass that variable on";
        return (!procfs::read(pid, "environ").starts_with('\0') && unhooked()).then_some((reason, true));
    }
    let reason = "it started CUDA, but the driver did not load the agent. It may have changed CUDA_INJECTION64_PATH. Try `ctxtop attach`";
    (!procfs::open_files(pid, "/dev/nvidia-uvm").is_empty() && unhooked()).then_some((reason, false))
}
