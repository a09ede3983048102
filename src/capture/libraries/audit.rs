//! `--libraries`: hears the auditor in each process, which waits until it has been heard.

use super::{Route, Sighting, elf};
use crate::blame::under_root;
use crate::capture::outside::PythonStack;
use crate::capture::poller::Request;
use crate::capture::procfs::{self, Identity};
use crate::event::{Pid, audit, nvidia};
use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixListener;
use std::sync::mpsc::Sender;

/// Past this many processes, what is known of their interpreters is forgotten.
const MOST_PROCESSES: usize = 1024;

pub struct Audit {
    pub name: [u8; 32],
    socket: UnixListener,
}

struct Message {
    sender: Pid,
    sort: u8,
    path: String,
    asker: String,
}

#[cfg(target_os = "linux")]
fn listen(name: &[u8]) -> io::Result<UnixListener> {
    use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
    let listener = socket::socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC, None)?;
    socket::bind(std::os::fd::AsRawFd::as_raw_fd(&listener), &UnixAddr::new_abstract(name)?)?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    Ok(listener.into())
}

/// Takes one message, and answers it once `hear` has returned. It fails only if no connection can be taken.
#[cfg(target_os = "linux")]
fn exchange(listener: &UnixListener, hear: impl FnOnce(Message)) -> io::Result<()> {
    use nix::sys::socket::{getsockopt, sockopt};
    use std::io::Read;

    let (mut connection, _) = listener.accept()?;
    let peer = getsockopt(&connection, sockopt::PeerCredentials)?;
    let sender = Pid::new(peer.pid() as u32);
    // A process that is stopped between its two calls must not hold the others up until they give up.
    connection.set_read_timeout(Some(std::time::Duration::from_millis(500)))?;
    let mut bytes = [0; audit::LONGEST];
    if procfs::is_ours(sender, peer.uid())
        && let Ok(length) = connection.read(&mut bytes)
        && let [sort, text @ ..] = &bytes[..length]
        && let Some((path, asker)) = String::from_utf8_lossy(text).split_once('\0')
    {
        hear(Message { sender, sort: *sort, path: path.to_owned(), asker: asker.to_owned() });
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn listen(_: &[u8]) -> io::Result<UnixListener> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn exchange(_: &UnixListener, _: impl FnOnce(Message)) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The loader calls the program itself nothing, and gives relative paths as it was given them.
fn absolute(pid: Pid, path: &str) -> String {
    let link = |entry| std::fs::read_link(procfs::path(pid, entry)).unwrap_or_default();
    let path = if path.is_empty() { link("exe") } else { link("cwd").join(path) };
    path.to_string_lossy().into_owned()
}

fn is_about_cuda(pid: Pid, path: &str) -> bool {
    if nvidia::is_cuda_library(path.as_bytes()) {
        return true;
    }
    let file = under_root(procfs::foreign_root(pid).as_deref(), path.as_ref());
    elf::dynamic(&file).unwrap_or_default().needed.iter().any(|name| nvidia::is_cuda_library(name.as_bytes()))
}

fn sighting(Message { sender, sort, path, asker }: Message, python: &mut PythonStack) -> Option<Sighting> {
    Some(match sort {
        audit::START => {
            *python = PythonStack::default();
            Sighting::Started(super::Setting::of(sender))
        }
        audit::WANTS => Sighting::Wants { name: path, asker: absolute(sender, &asker), python: python.read(sender) },
        audit::TRIES_VARIABLE => Sighting::Tries(absolute(sender, &path), Route::Variable),
        audit::TRIES_RUN_PATH => Sighting::Tries(absolute(sender, &path), Route::RunPath),
        audit::TRIES => Sighting::Tries(absolute(sender, &path), Route::Other),
        audit::OPENED => {
            let path = absolute(sender, &path);
            Sighting::Opened {
                python: if is_about_cuda(sender, &path) { python.read(sender) } else { Vec::new() },
                path,
            }
        }
        audit::CLOSED => Sighting::Closed(absolute(sender, &path)),
        _ => return None,
    })
}

impl Audit {
    pub fn open(folder_name: &str) -> io::Result<Audit> {
        let mut name = [b'-'; 32];
        for (place, byte) in name.iter_mut().zip(folder_name.bytes()) {
            *place = byte;
        }
        Ok(Audit { socket: listen(&name)?, name })
    }

    /// It listens for as long as ctxtop lives, so that no program waits for an answer in vain.
    pub(in crate::capture) fn spawn(self, requests: Sender<Request>) {
        std::thread::spawn(move || {
            let mut pythons = HashMap::<Pid, PythonStack>::new();
            loop {
                let heard = exchange(&self.socket, |message| {
                    if pythons.len() >= MOST_PROCESSES {
                        pythons.clear();
                    }
                    let pid = message.sender;
                    let identity = Identity::of(pid);
                    if let Some(sighting) = sighting(message, pythons.entry(pid).or_default())
                        && let Some(identity) = identity
                    {
                        let _ = requests.send(Request::Loader(identity, sighting));
                    }
                });
                if heard.is_err_and(|error| error.kind() != io::ErrorKind::Interrupted) {
                    return;
                }
            }
        });
    }
}
