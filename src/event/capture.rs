//! Graph captures, as calls and scripts speak of them.

use serde::{Deserialize, Serialize};

/// Whose forbidden calls break a capture. The numbers are the driver's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureMode {
    /// Any thread's.
    Global,
    /// The capturing thread's.
    Local,
    Relaxed,
}

/// What the driver says of a stream. The numbers are its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureState {
    None,
    Active,
    Broken,
}

impl CaptureMode {
    pub const ALL: [CaptureMode; 3] = [Self::Global, Self::Local, Self::Relaxed];

    pub fn word(self) -> &'static str {
        ["global", "local", "relaxed"][self as usize]
    }
}

impl CaptureState {
    pub const ALL: [CaptureState; 3] = [Self::None, Self::Active, Self::Broken];

    pub fn word(self) -> &'static str {
        ["none", "active", "broken"][self as usize]
    }
}
