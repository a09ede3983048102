//! What the auditor tells ctxtop. It needs no library at all: the auditor compiles it too.
//!
//! Each message has a connection of its own, and is one packet: its sort, a path, a NUL, and for a search the path of
//! who asks. ctxtop answers by closing the connection.

pub const FILE: &str = "auditor.so";

/// The auditor's file holds this where the name of ctxtop's socket goes.
pub const PLACEHOLDER: [u8; 32] = *b"the name of the socket goes here";
#[cfg(target_os = "linux")]
pub const LONGEST: usize = 4096;

/// A program has begun to load.
pub const START: u8 = b'S';
pub const WANTS: u8 = b'W';
/// The loader tries a place: one from `LD_LIBRARY_PATH`, from an object's run path, or any other.
pub const TRIES_VARIABLE: u8 = b'V';
pub const TRIES_RUN_PATH: u8 = b'R';
pub const TRIES: u8 = b'T';
pub const OPENED: u8 = b'O';
pub const CLOSED: u8 = b'C';
