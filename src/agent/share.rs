//! Makes the shared region, and hands it to a waiting ctxtop.
//!
//! The region is a sealed memory file with no name in any file system: nobody can swap or shrink it,
//! a full `/dev/shm` does not matter, and it vanishes with its last user.

use crate::sys;
use crate::wire::{REGION_NAME, Region};
use std::ffi::{CString, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

const SIZE: usize = size_of::<Region>();
/// Above the numbers that programs and shell scripts count on.
const LOWEST_DESCRIPTOR: c_int = 200;

pub struct Shared {
    pub region: &'static Region,
    /// Kept open so that a later ctxtop can find the region under `/proc`.
    descriptor: c_int,
    inode: u64,
}

impl Shared {
    pub fn create() -> Option<Shared> {
        let name = CString::new(REGION_NAME).ok()?;
        let mut file_size_limit = [0; 2];
        // SAFETY: plain system calls on a descriptor of our own. All zeros is a valid `Region`, and
        // the mapping is never removed.
        unsafe {
            // Growing a file past this limit would kill the program with SIGXFSZ.
            if sys::getrlimit(1, &raw mut file_size_limit) != 0 || file_size_limit[0] < SIZE as u64 {
                return None;
            }
            let mut file = File::from_raw_fd(Some(sys::syscall(319, name.as_ptr(), 3) as c_int).filter(|fd| *fd >= 0)?);
            let moved = sys::fcntl(file.as_raw_fd(), 1030, LOWEST_DESCRIPTOR);
            if moved >= 0 {
                file = File::from_raw_fd(moved);
            }
            let _ = file.set_permissions(PermissionsExt::from_mode(0o600));
            file.set_len(SIZE as u64).ok()?;
            sys::fcntl(file.as_raw_fd(), 1033, 1 | 2 | 4);
            let address =
                sys::mmap(std::ptr::null_mut(), SIZE, sys::PROT_READ | sys::PROT_WRITE, 1, file.as_raw_fd(), 0);
            let region = (address as isize != -1).then(|| &*address.cast::<Region>())?;
            Some(Shared { region, inode: file.metadata().ok()?.ino(), descriptor: file.into_raw_fd() })
        }
    }

    /// Sends the descriptor without waiting. In flight, it keeps the region alive past our own death.
    pub fn hand_over(&self, socket_name: &[u8]) -> Option<()> {
        let address = [&[1, 0, 0], socket_name].concat();
        let (mut peer, mut peer_size) = ([0u32; 3], 12);
        let byte = [0u8];
        let data = [byte.as_ptr() as usize, 1];
        let rights = [20, 1 | 1 << 32, self.descriptor as usize];
        let message = [0, 0, data.as_ptr() as usize, 1, rights.as_ptr() as usize, size_of_val(&rights), 0];
        // SAFETY: the arrays have the layouts of sockaddr_un, ucred, iovec, cmsghdr and msghdr.
        unsafe {
            let socket = OwnedFd::from_raw_fd(Some(sys::socket(1, 1 | 0o4000 | 0o2000000, 0)).filter(|fd| *fd >= 0)?);
            let fd = socket.as_raw_fd();
            let connected = sys::connect(fd, address.as_ptr(), address.len() as u32) == 0;
            // Once ctxtop has gone, another user could listen under its name.
            let trusted = connected
                && sys::getsockopt(fd, 1, 17, &raw mut peer, &raw mut peer_size) == 0
                && [0, sys::geteuid()].contains(&peer[1]);
            (trusted && sys::sendmsg(fd, &raw const message, 0x4000) == 1).then_some(())
        }
    }

    /// Closes the descriptor, unless the program has closed it and used the number again.
    fn close(&self) {
        // SAFETY: the `File` is only borrowed for `fstat`, and the descriptor is closed only if ours.
        unsafe {
            let file = std::mem::ManuallyDrop::new(File::from_raw_fd(self.descriptor));
            if file.metadata().is_ok_and(|found| found.ino() == self.inode && found.len() == SIZE as u64) {
                sys::close(self.descriptor);
            }
        }
    }

    /// Lets go of the region. Private zeros take its place, since a thread may still be writing.
    pub fn abandon(&self) {
        self.close();
        // SAFETY: the new mapping covers exactly the old one, and all zeros is a valid `Region`.
        unsafe {
            sys::mmap(
                std::ptr::from_ref(self.region).cast_mut().cast(),
                SIZE,
                sys::PROT_READ | sys::PROT_WRITE,
                0x4032,
                -1,
                0,
            )
        };
    }
}
