//! Makes the shared region, and hands it to a waiting ctxtop.
//!
//! The region is a sealed memory file with no name in any file system: nobody can swap or shrink it,
//! a full `/dev/shm` does not matter, and it vanishes with its last user.

use crate::platform::{memory, socket};
use crate::wire::{self, Region, message};
use std::ffi::{CString, c_int};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const SIZE: usize = size_of::<Region>();
/// Above the numbers that programs and shell scripts count on.
const LOWEST_DESCRIPTOR: c_int = 200;

/// Read once, since a forked child must not take the environment's lock.
static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(folder_of_ctxtop);

/// The agent's folder, if it is one that a waiting ctxtop has made.
fn folder_of_ctxtop() -> Option<PathBuf> {
    let path = std::env::var_os(wire::INJECTION_VARIABLE)?;
    let folder = Path::new(&path).parent()?;
    folder.file_name()?.as_encoded_bytes().starts_with(wire::FOLDER_PREFIX.as_bytes()).then(|| folder.to_owned())
}

fn tell_ctxtop(message: u8, descriptor: Option<c_int>) {
    let Some(folder) = &*FOLDER else { return };
    let connection = socket::connect_by_name(folder.file_name().unwrap_or_default().as_encoded_bytes())
        .or_else(|| socket::connect_in_folder(folder, wire::SOCKET_FILE));
    if !connection.is_some_and(|connection| socket::send(&connection, message, descriptor)) {
        let _ = File::create(folder.join(format!("{}{}", wire::UNREACHED_PREFIX, std::process::id())));
    }
}

pub struct Shared {
    pub region: &'static Region,
    /// Kept open so that a later ctxtop can find the region under `/proc`.
    descriptor: c_int,
    inode: u64,
}

impl Shared {
    /// If there can be no region, a waiting ctxtop is told why.
    pub fn create() -> Option<Shared> {
        match Shared::try_create() {
            Ok(shared) => Some(shared),
            Err(reason) => {
                tell_ctxtop(reason, None);
                None
            }
        }
    }

    fn try_create() -> Result<Shared, u8> {
        if memory::largest_file() < SIZE as u64 {
            return Err(message::FILE_SIZE_LIMIT);
        }
        let name = CString::new(wire::REGION_NAME).unwrap_or_default();
        let file = memory::sealed_file(&name, SIZE as u64, LOWEST_DESCRIPTOR).ok_or(message::NO_FILE)?;
        let _ = file.set_permissions(PermissionsExt::from_mode(0o600));
        let inode = file.metadata().or(Err(message::NO_FILE))?.ino();
        let address = memory::map_shared(&file, SIZE).ok_or(message::NO_MEMORY)?;
        // SAFETY: all zeros is a valid `Region`, and the mapping is never removed.
        Ok(Shared { region: unsafe { &*address.cast::<Region>() }, inode, descriptor: file.into_raw_fd() })
    }

    /// Sends the descriptor without waiting. In flight, it keeps the region alive past our own death.
    pub fn hand_over(&self) {
        tell_ctxtop(message::REGION, Some(self.descriptor));
    }

    /// Lets go of the region. Private zeros take its place, since a thread may still be writing.
    pub fn abandon(&self) {
        // SAFETY: the file is closed only if it is still ours: the program may have reused the number.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.descriptor) });
        if matches!(file.metadata(), Ok(found) if found.ino() == self.inode && found.len() == SIZE as u64) {
            drop(ManuallyDrop::into_inner(file));
        }
        // SAFETY: it is exactly our mapping, and all zeros is a valid `Region`.
        unsafe { memory::replace_with_zeros(std::ptr::from_ref(self.region).cast_mut().cast(), SIZE) };
    }
}
