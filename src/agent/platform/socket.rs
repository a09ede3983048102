//! One message to a waiting ctxtop.

use super::libc::{self, Iovec, Msghdr, Rights, SockaddrUn, Ucred};
use std::ffi::{c_int, c_uint};
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// To the abstract socket of this name.
pub fn connect_by_name(name: &[u8]) -> Option<OwnedFd> {
    connect(&[&[0], name].concat())
}

/// A socket's path must be short, so the folder is named by a descriptor.
pub fn connect_in_folder(folder: &Path, file: &str) -> Option<OwnedFd> {
    let folder = std::fs::File::options().read(true).custom_flags(libc::O_PATH).open(folder).ok()?;
    connect(format!("/proc/self/fd/{}/{file}\0", folder.as_raw_fd()).as_bytes())
}

/// Connects without waiting, if our own user or root listens there.
fn connect(path: &[u8]) -> Option<OwnedFd> {
    let mut address = SockaddrUn { family: libc::AF_UNIX, path: [0; _] };
    address.path.get_mut(..path.len())?.copy_from_slice(path);
    let size = (offset_of!(SockaddrUn, path) + path.len()) as c_uint;
    let fd = libc::socket(libc::AF_UNIX.into(), libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC, 0);
    if fd < 0 {
        return None;
    }
    let mut peer = Ucred::default();
    let mut peer_size = size_of::<Ucred>() as c_uint;
    // SAFETY: the descriptor is new, and each size is that of what is passed with it.
    unsafe {
        let socket = OwnedFd::from_raw_fd(fd);
        // Once ctxtop has gone, another user could listen under its name.
        let trusted = libc::connect(fd, &address, size) == 0
            && libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, &mut peer, &mut peer_size) == 0
            && [0, libc::geteuid()].contains(&peer.uid);
        trusted.then_some(socket)
    }
}

/// Sends one byte, and a descriptor with it if one is given. Returns whether it went.
pub fn send(socket: &OwnedFd, byte: u8, descriptor: Option<c_int>) -> bool {
    let data = Iovec { base: &raw const byte as usize, length: 1 };
    let rights = Rights {
        length: offset_of!(Rights, descriptor) + size_of::<c_int>(),
        level: libc::SOL_SOCKET,
        kind: libc::SCM_RIGHTS,
        descriptor: descriptor.unwrap_or(-1),
    };
    let message = Msghdr {
        name: std::ptr::null(),
        name_length: 0,
        data: &data,
        data_count: 1,
        control: &rights,
        control_length: if descriptor.is_some() { size_of::<Rights>() } else { 0 },
        flags: 0,
    };
    // SAFETY: the message points only to the locals above.
    unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) == 1 }
}
