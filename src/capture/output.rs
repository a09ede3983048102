//! A watched program's output. It must neither stall nor fail if ctxtop is stopped or killed, or if the disk is full.
//!
//! So the program writes to a pipe, and a shell of its own copies that into a file, which ctxtop reads. The shell lives
//! for as long as the program does, and drops what the file has no room for.

use anyhow::{Context, Result};
use std::fs::File;
use std::io::PipeWriter;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

const CHUNK: usize = 64 << 10;
/// Output further back than this is skipped, and its disk space given back.
const KEPT: u64 = 4 << 20;
/// `cat` ends with 1 when a write fails, and with 0 once the program and its children have all closed the pipe.
const RELAY: &str = "trap '' HUP INT TERM XFSZ; until cat; do [ $? = 1 ] || exit; done";
const DISK_IS_FULL: &str =
    "\nctxtop: the temporary folder is full, so some output is missing here. Set TMPDIR to one with room.\n";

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

fn is_disk_full(file: &File) -> bool {
    nix::sys::statvfs::fstatvfs(file).is_ok_and(|disk| disk.blocks() > 0 && disk.blocks_available() == 0)
}

impl Output {
    pub fn create(folder: &Path) -> Result<Output> {
        let path = folder.join("output");
        Ok(Output { file: File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?, path })
    }

    /// Starts the shell that copies, and returns the end of the pipe that is the program's.
    pub fn start_relay(&self) -> Result<PipeWriter> {
        let (reader, writer) = std::io::pipe()?;
        let file = File::options().append(true).open(&self.path)?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", RELAY]).current_dir("/").stdin(reader).stdout(file).stderr(Stdio::null());
        super::launch::leave_terminal(&mut shell);
        let mut relay = shell.spawn().context("cannot start /bin/sh to keep the program's output. Use `ctxtop run`")?;
        std::thread::spawn(move || relay.wait());
        Ok(writer)
    }

    /// Delivers what the program writes, until `deliver` returns false.
    pub fn follow(self, deliver: impl Fn(Vec<u8>) -> bool + Send + 'static) {
        std::thread::spawn(move || {
            let mut at = 0;
            let mut discarded = 0;
            let mut was_full = false;
            loop {
                let oldest = self.file.metadata().map_or(0, |found| found.len()).saturating_sub(KEPT);
                if oldest >= discarded + KEPT {
                    discard(&self.file, oldest);
                    discarded = oldest;
                }
                at = oldest.max(at);
                let mut bytes = vec![0; CHUNK];
                let read = self.file.read_at(&mut bytes, at).unwrap_or(0);
                bytes.truncate(read);
                at += read as u64;
                // What has been shown makes room for what comes.
                let is_full = read < CHUNK && is_disk_full(&self.file);
                if is_full && !was_full {
                    discard(&self.file, at);
                    bytes.extend(DISK_IS_FULL.as_bytes());
                }
                was_full = is_full;
                if !bytes.is_empty() && !deliver(bytes) {
                    return;
                }
                std::thread::sleep(Duration::from_millis(if read == CHUNK { 5 } else { 50 }));
            }
        });
    }
}
