//! Starts a program with the agent named in its environment, and receives its processes' regions.
#![allow(unsafe_code)]

use super::install::Temporary;
use super::procfs::{self, Identity};
use super::pump::{Order, Source};
use super::region::View;
use super::{Capture, Sink, scout};
use crate::blame::Program;
use crate::event::wire::{AGENT_PREFIX, CHAIN_VARIABLE, INJECTION_VARIABLE};
use crate::event::{Name, Pid, Watch};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// The tool that our agent displaces, if the user's environment names one.
pub fn earlier_injection() -> Option<OsString> {
    let earlier = std::env::var_os(INJECTION_VARIABLE)
        .filter(|path| !path.is_empty() && !path.to_string_lossy().contains(AGENT_PREFIX));
    earlier.or_else(|| std::env::var_os(CHAIN_VARIABLE))
}

/// The socket at which agents hand in their regions.
pub struct Door {
    name: String,
    listener: UnixListener,
    /// Connections whose region has not come yet.
    visitors: Vec<UnixStream>,
}

#[cfg(target_os = "linux")]
mod socket {
    use super::{File, Pid, UnixListener, UnixStream};
    use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sockopt};
    use std::io::{IoSliceMut, Result};
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::os::linux::net::SocketAddrExt;

    pub fn listen(name: &str) -> Result<UnixListener> {
        UnixListener::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(name)?)
    }

    /// The sender and its region. Anyone can connect to an abstract socket, so other users are refused.
    pub fn receive(visitor: &UnixStream) -> Result<Option<(Pid, File)>> {
        let peer = getsockopt(visitor, sockopt::PeerCredentials)?;
        let own = nix::unistd::geteuid();
        let ours =
            || super::procfs::descendants(Pid(std::process::id())).iter().any(|child| child.pid.0 == peer.pid() as u32);
        if peer.uid() != own.as_raw() && !ours() {
            return Ok(None);
        }
        let (mut byte, mut space) = ([0], nix::cmsg_space!([std::os::fd::RawFd; 1]));
        let mut data = [IoSliceMut::new(&mut byte)];
        let message = recvmsg::<()>(
            visitor.as_raw_fd(),
            &mut data,
            Some(&mut space),
            MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC,
        )?;
        let descriptors = message
            .cmsgs()?
            .flat_map(|message| if let ControlMessageOwned::ScmRights(fds) = message { fds } else { Vec::new() });
        // SAFETY: the kernel has just made these descriptors for us, and nothing else owns them.
        let mut files: Vec<File> = descriptors.map(|fd| unsafe { File::from_raw_fd(fd) }).collect();
        Ok(files.pop().map(|file| (Pid(peer.pid() as u32), file)))
    }
}

#[cfg(not(target_os = "linux"))]
mod socket {
    use super::{File, Pid, UnixListener, UnixStream};
    use std::io::{ErrorKind, Result};

    pub fn listen(_: &str) -> Result<UnixListener> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn receive(_: &UnixStream) -> Result<Option<(Pid, File)>> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Door {
    pub(super) fn arrivals(&mut self) -> Vec<Order> {
        self.visitors.extend(self.listener.incoming().take(256).map_while(Result::ok));
        let mut orders = Vec::new();
        self.visitors.retain(|visitor| match socket::receive(visitor) {
            Ok(Some((pid, file))) => {
                let identity = Identity::of(pid).unwrap_or(Identity::gone(pid));
                orders.extend(match View::open(&file) {
                    Ok(view) => view.map(|view| Order::Tap(identity, view)),
                    Err(error) => Some(Order::Found(identity, Watch::Unhooked(error.to_string().into()))),
                });
                false
            }
            Ok(None) => false,
            Err(error) => error.kind() == std::io::ErrorKind::WouldBlock,
        });
        orders
    }

    /// The processes that descend from the program, however they have been re-parented.
    pub(super) fn survivors(&self) -> Vec<Identity> {
        procfs::all()
            .filter(|pid| procfs::environment_has(*pid, self.name.as_bytes()) == Some(true))
            .filter_map(Identity::of)
            .collect()
    }
}

/// A program that is ready to be started under watch.
pub struct Launch {
    pub command: Command,
    pub agent: Temporary,
    name: Name,
    door: Door,
}

pub struct Launched {
    pub child: Child,
    agent: Temporary,
    name: Name,
    door: Door,
}

impl Launch {
    pub fn prepare(program: &OsString, arguments: &[OsString]) -> Result<Launch> {
        let agent = Temporary::new()?;
        let socket = agent.folder().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let listener = socket::listen(&socket).context("cannot open a socket for the agent")?;
        listener.set_nonblocking(true)?;
        let mut command = Command::new(program);
        command.args(arguments).env(INJECTION_VARIABLE, &agent.path);
        command.envs(earlier_injection().map(|earlier| (CHAIN_VARIABLE, earlier)));
        let words: Vec<String> =
            [program].into_iter().chain(arguments).map(|word| word.to_string_lossy().into_owned()).collect();
        let name = Program::name_from(&words).unwrap_or_else(|| crate::text::file_name(&words[0]).into());
        Ok(Launch { command, agent, name, door: Door { name: socket, listener, visitors: Vec::new() } })
    }

    /// Gives the program a session of its own, so that losing our terminal sends it no SIGHUP.
    pub fn leave_terminal(&mut self) {
        // SAFETY: `setsid` is safe between fork and exec.
        unsafe { self.command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    }

    pub fn spawn(mut self) -> std::io::Result<Launched> {
        Ok(Launched { child: self.command.spawn()?, agent: self.agent, name: self.name, door: self.door })
    }
}

impl Launched {
    pub fn pid(&self) -> Pid {
        Pid(self.child.id())
    }

    /// The agent's file must be kept until the capture has ended.
    pub fn capture(self, sink: Sink) -> (Capture, Temporary) {
        let root = Identity::of(self.pid());
        let socket = self.door.name.clone();
        let capture = Capture::start(Source::Launched { child: self.child, name: self.name, door: self.door }, sink);
        if let Some(root) = root {
            scout::spawn(root, capture.orders.clone(), move |identity, suspicions: &mut u32| {
                let reason = escape(identity.pid, &socket);
                *suspicions = if reason.is_some() { suspicions.saturating_add(1) } else { 0 };
                // Once may be the moment in `cuInit` just before the agent loads.
                reason
                    .filter(|(_, sure)| *suspicions == if *sure { 1 } else { 3 })
                    .map(|(reason, _)| Order::Found(identity, Watch::Unhooked(reason.into())))
            });
        }
        (capture, self.agent)
    }
}

/// Why a process that seems to use CUDA has no agent, and whether that is certain at first sight.
fn escape(pid: Pid, socket: &str) -> Option<(&'static str, bool)> {
    if !procfs::open_files(pid, "/memfd:ctxtop").is_empty() {
        // The pump ignores this for a process whose region it has.
        return Some((
            "its agent could not reach this ctxtop, as from another network namespace. Use `ctxtop attach`",
            false,
        ));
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
