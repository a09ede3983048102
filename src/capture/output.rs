//! A watched program's output. It goes to a file, since a pipe or a terminal would stall or kill
//! the program if ctxtop were stopped or killed.

use anyhow::Result;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const CHUNK: usize = 64 << 10;
/// Output further back than this is skipped, and its disk space given back.
const KEPT: u64 = 4 << 20;

pub struct Output {
    pub path: PathBuf,
    file: File,
}

#[cfg(target_os = "linux")]
fn discard(file: &File, bytes: u64) {
    use nix::fcntl::{FallocateFlags, fallocate};
    let _ =
        fallocate(file, FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes as i64);
}

#[cfg(not(target_os = "linux"))]
fn discard(_: &File, _: u64) {}

impl Output {
    pub fn create(folder: &Path) -> Result<Output> {
        let path = folder.join("output");
        Ok(Output { file: File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?, path })
    }

    /// A descriptor for the program.
    pub fn writer(&self) -> Result<File> {
        Ok(File::options().append(true).open(&self.path)?)
    }

    /// Delivers what the program writes, until `deliver` returns false.
    pub fn follow(self, deliver: impl Fn(Vec<u8>) -> bool + Send + 'static) {
        std::thread::spawn(move || {
            let (mut at, mut discarded) = (0, 0);
            loop {
                let length = self.file.metadata().map_or(0, |found| found.len());
                // A shell's `> /dev/stderr` opens the file again, and empties it.
                if length < at {
                    (at, discarded) = (0, 0);
                }
                let oldest = length.saturating_sub(KEPT);
                if oldest >= discarded + KEPT {
                    discard(&self.file, oldest);
                    discarded = oldest;
                }
                at = oldest.max(at);
                let mut bytes = vec![0; CHUNK];
                let read = self.file.read_at(&mut bytes, at).unwrap_or(0);
                bytes.truncate(read);
                at += read as u64;
                if read > 0 && !deliver(bytes) {
                    return;
                }
                std::thread::sleep(Duration::from_millis(if read == CHUNK { 5 } else { 50 }));
            }
        });
    }
}
