//! What the auditor tells ctxtop. It needs no library at all: the auditor compiles it too.
//!
//! A message is one datagram: its sort, a path, a NUL, and for a search the path of who asks. ctxtop answers each.

/// The auditor's file holds this where the name of ctxtop's socket goes.
pub const PLACEHOLDER: [u8; 32] = *b"the name of the socket goes here";
#[cfg(target_os = "linux")]
pub const LONGEST: usize = 4096;

/// A program has begun to load.
pub const START: u8 = b'S';
pub const WANTS: u8 = b'W';
pub const TRIES: u8 = b'T';
pub const OPENED: u8 = b'O';
pub const CLOSED: u8 = b'C';
