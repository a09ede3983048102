//! What an `expect` line can ask, and how it is written.

use super::{ContextName, exact_size};
use crate::event::{CaptureState, Name, Ordinal};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Expectation {
    Current {
        thread: Name,
        context: ContextName,
    },
    Stack {
        thread: Name,
        contexts: Vec<ContextName>,
    },
    Active {
        device: Ordinal,
        active: bool,
    },
    Refcount {
        device: Ordinal,
        count: u32,
    },
    Capture {
        stream: Name,
        state: CaptureState,
    },
    /// What one owner holds, on one GPU or on all, or what all owners hold.
    Memory {
        owner: Option<Name>,
        device: Option<Ordinal>,
        bytes: u64,
    },
    /// The worst finding if the process ended here, with its level if one is given.
    Finding {
        kind: Option<String>,
        level: Option<String>,
    },
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = |device: &Ordinal| if *device == 0 { String::new() } else { format!(" gpu {device}") };
        match self {
            Expectation::Current { thread, context } => write!(f, "current {thread} = {context}"),
            Expectation::Stack { thread, contexts } if contexts.is_empty() => write!(f, "stack {thread} = empty"),
            Expectation::Stack { thread, contexts } => write!(
                f,
                "stack {thread} = {}",
                contexts.iter().map(ContextName::to_string).collect::<Vec<_>>().join(" ")
            ),
            Expectation::Active { device, active } => {
                write!(f, "active{} = {}", gpu(device), if *active { "yes" } else { "no" })
            }
            Expectation::Refcount { device, count } => write!(f, "refcount{} = {count}", gpu(device)),
            Expectation::Capture { stream, state } => write!(f, "capture {stream} = {}", state.word()),
            Expectation::Memory { owner, device, bytes } => {
                let owner = owner.as_ref().map_or(String::new(), |owner| format!(" {owner}"));
                let device = device.map_or(String::new(), |device| format!(" gpu {device}"));
                write!(f, "memory{owner}{device} = {}", exact_size(*bytes))
            }
            Expectation::Finding { kind: Some(kind), level: Some(level) } => write!(f, "finding = {kind} {level}"),
            Expectation::Finding { kind, .. } => write!(f, "finding = {}", kind.as_deref().unwrap_or("none")),
        }
    }
}
