//! CPython's frames, from inside a process or from outside. Standard library only: the agent compiles it too.
#![allow(dead_code, reason = "the agent and the reader outside each use a part")]

pub mod detect;
pub mod layout;
mod lines;
mod reader;

#[allow(unused_imports, reason = "only the reader outside uses it")]
pub use reader::MAX_FRAMES;
pub use reader::{Frame, Memory, Objects, Reader};
