//! The socket at which agents hand in their regions.
#![allow(unsafe_code)]

use super::poller::Request;
use super::procfs::{self, Identity};
use super::region::View;
use crate::event::wire::message;
use crate::event::{Pid, Watch};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::net::{UnixListener, UnixStream};

const ACCEPTED_AT_ONCE: usize = 256;

pub struct Listener {
    pub name: String,
    socket: UnixListener,
    /// Those whose message has not come yet.
    connections: Vec<UnixStream>,
}

struct Message {
    sender: Pid,
    byte: u8,
    region: Option<File>,
}

#[cfg(target_os = "linux")]
fn listen(name: &str) -> io::Result<UnixListener> {
    use std::os::linux::net::SocketAddrExt;
    UnixListener::bind_addr(&std::os::unix::net::SocketAddr::from_abstract_name(name)?)
}

#[cfg(target_os = "linux")]
fn receive(connection: &UnixStream) -> io::Result<Message> {
    use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sockopt};
    use std::os::fd::{AsRawFd, FromRawFd, RawFd};

    let peer = getsockopt(connection, sockopt::PeerCredentials)?;
    let sender = Pid::new(peer.pid() as u32);
    if !procfs::is_ours(sender, peer.uid()) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let (mut byte, mut space, mut region) = ([0], nix::cmsg_space!([RawFd; 1]), None);
    let mut data = [io::IoSliceMut::new(&mut byte)];
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let received = recvmsg::<()>(connection.as_raw_fd(), &mut data, Some(&mut space), flags)?;
    if received.bytes == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    // They are cut short if we have no descriptor to spare.
    for control in received.cmsgs().into_iter().flatten() {
        let ControlMessageOwned::ScmRights(descriptors) = control else { continue };
        for descriptor in descriptors {
            // SAFETY: the kernel has just made this descriptor for us, and nothing else owns it.
            region = Some(unsafe { File::from_raw_fd(descriptor) });
        }
    }
    Ok(Message { sender, byte: byte[0], region })
}

#[cfg(not(target_os = "linux"))]
fn listen(_: &str) -> io::Result<UnixListener> {
    Err(ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn receive(_: &UnixStream) -> io::Result<Message> {
    Err(ErrorKind::Unsupported.into())
}

impl Message {
    /// The region, or why there is none.
    fn view(&self) -> Result<View, String> {
        let reason = match (self.byte, &self.region) {
            (message::FILE_SIZE_LIMIT, _) => {
                "its limit on file size leaves no room for the agent's records. Raise `ulimit -f`"
            }
            (message::NO_FILE, _) => "the agent could not open a file for its records. Raise `ulimit -n`",
            (message::NO_MEMORY, _) => "it has no memory left for the agent's records. Raise `ulimit -v`",
            (_, None) => "ctxtop could not take the agent's records. Raise `ulimit -n`",
            (_, Some(file)) => match View::open(file) {
                Ok(Some(view)) => return Ok(view),
                Ok(None) => "its agent's memory is damaged",
                Err(error) => return Err(error.to_string()),
            },
        };
        Err(reason.to_owned())
    }
}

impl Listener {
    pub fn open(name: String) -> io::Result<Listener> {
        let socket = listen(&name)?;
        socket.set_nonblocking(true)?;
        Ok(Listener { name, socket, connections: Vec::new() })
    }

    pub fn arrivals(&mut self) -> Vec<Request> {
        self.connections.extend(self.socket.incoming().take(ACCEPTED_AT_ONCE).map_while(Result::ok));
        let mut requests = Vec::new();
        for connection in std::mem::take(&mut self.connections) {
            match receive(&connection) {
                Ok(message) => {
                    let identity = Identity::of_or_gone(message.sender);
                    requests.push(match message.view() {
                        Ok(view) => Request::Read(identity, view),
                        Err(reason) => Request::Unhooked(identity, reason),
                    });
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.connections.push(connection),
                Err(_) => {}
            }
        }
        requests
    }

    /// The processes that descend from the program, however they have been re-parented.
    pub fn survivors(&self) -> Vec<Request> {
        let mut requests = Vec::new();
        for pid in procfs::all() {
            if procfs::environment_has(pid, self.name.as_bytes()) == Some(true)
                && let Some(identity) = Identity::of(pid)
            {
                requests.push(Request::Found(identity, Watch::NoCuda));
            }
        }
        requests
    }
}
