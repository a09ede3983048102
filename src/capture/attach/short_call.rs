//! Stopping a thread cuts short a transfer that was making progress. The thread is then made to
//! transfer the rest by itself, and to return the whole count, so that the program sees no difference.

use super::target::Target;
use crate::capture::procfs;
use anyhow::Result;
use libc::user_regs_struct;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

/// The stack below a thread's pointer that its code may be using.
pub const RED_ZONE: u64 = 128;
/// One call transfers no more than this, whatever it is asked for.
const LARGEST_TRANSFER: u64 = 0x7fff_f000;
const MOST_PIECES: u64 = 1024;
/// The major number of `/dev/zero` and `/dev/urandom`.
const MEMORY_DEVICES: u32 = 1;

/// Where a call's data is described.
enum Data {
    /// An address and a length, as the second and third arguments.
    Buffer,
    /// A buffer and its length are the first and second arguments.
    Random,
    /// An array of `iovec` and its length, as the second and third.
    Pieces,
    /// A `msghdr`, as the second.
    Message,
    /// The fourth argument is a length. The file's position has moved already.
    File,
}

/// Returns None if a stop does not cut the call short, or if a short count is an ordinary answer to it.
fn data_of(target: &Target, registers: &user_regs_struct) -> Option<Data> {
    let call = registers.orig_rax as libc::c_long;
    if call == libc::SYS_getrandom {
        return Some(Data::Random);
    }
    let file = procfs::path(target.pid, &format!("fd/{}", registers.rdi as i32)).metadata().ok()?;
    let kind = file.file_type();
    let is_stream = kind.is_fifo() || kind.is_socket() || kind.is_char_device();
    let never_ends = kind.is_char_device() && libc::major(file.rdev()) == MEMORY_DEVICES;
    let waits_for_all = |flags: u64| flags as libc::c_int & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL;
    match call {
        libc::SYS_write | libc::SYS_sendto if is_stream => Some(Data::Buffer),
        libc::SYS_writev | libc::SYS_pwritev2 if is_stream => Some(Data::Pieces),
        libc::SYS_sendmsg => Some(Data::Message),
        libc::SYS_sendfile => Some(Data::File),
        libc::SYS_read | libc::SYS_pread64 if never_ends => Some(Data::Buffer),
        libc::SYS_readv if never_ends => Some(Data::Pieces),
        libc::SYS_recvfrom if waits_for_all(registers.r10) && is_byte_stream(target, registers.rdi) => {
            Some(Data::Buffer)
        }
        libc::SYS_recvmsg if waits_for_all(registers.rdx) && is_byte_stream(target, registers.rdi) => {
            Some(Data::Message)
        }
        _ => None,
    }
}

/// Any other socket gives one message for each call, however short, and a second call would take the next.
fn is_byte_stream(target: &Target, socket: u64) -> bool {
    let Ok(file) = procfs::path(target.pid, &format!("fd/{}", socket as i32)).metadata() else { return false };
    let inode = file.ino().to_string();
    for (table, inode_column) in [("net/tcp", 9), ("net/tcp6", 9), ("net/unix", 6)] {
        for line in procfs::read(target.pid, table).lines() {
            let fields: Vec<&str> = line.split_whitespace().collect();
            if fields.get(inode_column) == Some(&inode.as_str()) {
                return table != "net/unix" || fields[4].parse() == Ok(libc::SOCK_STREAM);
            }
        }
    }
    false
}

/// The words of an `iovec` array, less its first `done` bytes.
fn skip(pieces: &[u64], mut done: u64) -> Vec<u64> {
    let mut rest = Vec::new();
    for piece in pieces.chunks_exact(2) {
        let skipped = done.min(piece[1]);
        done -= skipped;
        if skipped < piece[1] {
            rest.extend([piece[0] + skipped, piece[1] - skipped]);
        }
    }
    rest
}

/// Puts words on the thread's stack, the first on top. Returns their address.
pub fn push(target: &Target, registers: &mut user_regs_struct, words: &[u64]) -> Result<u64> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    registers.rsp -= bytes.len() as u64;
    target.memory.write_all_at(&bytes, registers.rsp)?;
    Ok(registers.rsp)
}

/// The registers with which a thread finishes its call, if that was cut short. `finish` is the code for it.
pub fn resumed(target: &Target, stopped: &user_regs_struct, finish: u64) -> Result<Option<user_regs_struct>> {
    let done = stopped.rax;
    if (stopped.orig_rax as i64) < 0 || !(1..LARGEST_TRANSFER).contains(&done) {
        return Ok(None);
    }
    let Some(data) = data_of(target, stopped) else { return Ok(None) };
    let mut next = user_regs_struct { rsp: stopped.rsp - RED_ZONE, ..*stopped };
    match data {
        Data::Buffer if done < stopped.rdx => {
            next.rsi += done;
            next.rdx -= done;
        }
        Data::Random if done < stopped.rsi => {
            next.rdi += done;
            next.rsi -= done;
        }
        Data::File if done < stopped.r10 => next.r10 -= done,
        Data::Buffer | Data::Random | Data::File => return Ok(None),
        Data::Pieces | Data::Message => {
            // In a `msghdr` the array and its length follow the address and its length.
            let (array, count) = match (&data, &target.words(stopped.rsi, 4)[..]) {
                (Data::Message, &[_, _, array, count]) => (array, count),
                (Data::Message, _) => return Ok(None),
                _ => (stopped.rsi, stopped.rdx),
            };
            let rest = skip(&target.words(array, 2 * count.min(MOST_PIECES)), done);
            if rest.is_empty() {
                return Ok(None);
            }
            let array = push(target, &mut next, &rest)?;
            let count = rest.len() as u64 / 2;
            match data {
                // The address and the control data have gone with the first part.
                Data::Message => next.rsi = push(target, &mut next, &[0, 0, array, count, 0, 0, 0])?,
                _ => {
                    next.rsi = array;
                    next.rdx = count;
                }
            }
        }
    }
    push(target, &mut next, &[done, stopped.rdi, stopped.rsi, stopped.rdx, stopped.r10, stopped.rip, stopped.rsp])?;
    Ok(Some(user_regs_struct { rax: stopped.orig_rax, orig_rax: u64::MAX, rip: finish, ..next }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_has_been_transferred_is_skipped() {
        assert_eq!(super::skip(&[100, 10, 200, 0, 300, 10, 400, 5], 13), [303, 7, 400, 5]);
        assert_eq!(super::skip(&[100, 10], 10), [0u64; 0]);
    }
}
