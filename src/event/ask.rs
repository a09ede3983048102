//! What a watched thread asks ctxtop, and where ctxtop has stepped in.

use super::order::Touched;
use super::wire::{Remedy, Ticket};
use super::{Code, Name, Op};
use serde::{Deserialize, Serialize};

/// The kinds of fault that have a safe remedy. An answer names one by one more than its place here.
pub const CURABLE_KINDS: [&str; 9] = [
    "reset-under-owner",
    "destroyed-under-owner",
    "over-release",
    "flags-changed",
    "context-displaced",
    "unbalanced-stack",
    "no-current-context",
    "capture-broken",
    "stream-race",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AskNews {
    /// The thread waits for this ctxtop's answer about the origin's call. A trace does not keep this.
    Asked(Ticket, Question),
    /// It has gone on, with an answer or without. A trace does not keep this either.
    WentOn,
    Overruled(Overruled),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// The call has not been made yet.
    Before(Op),
    /// The driver has refused it.
    Refused(Op, Code),
    /// This work is about to be queued.
    Work(Touched),
}

/// How often the origin's call has been overruled so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overruled {
    /// It stands for the call path, the kind and the remedy.
    pub id: u32,
    /// It is None if the user has skipped a call that would have hurt nobody.
    pub kind: Option<Name>,
    pub remedy: Remedy,
    pub times: u64,
}

pub fn kind_number(kind: &str) -> u8 {
    CURABLE_KINDS.iter().position(|curable| *curable == kind).map_or(0, |at| at as u8 + 1)
}

pub fn kind_name(number: u8) -> Option<Name> {
    Some((*CURABLE_KINDS.get(usize::from(number.checked_sub(1)?))?).into())
}
