//! How a thread asks ctxtop about a call, and how it is answered.
//!
//! The thread writes its question as a record, and waits until its slot has an answer with the question's number.

use super::words::{Field, structure};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Which calls a program is to ask about from its start, as bits of `asks`. Child processes inherit it.
pub const ASKS_VARIABLE: &str = "CTXTOP_ASKS";
/// A thread waits for an answer until this many nanoseconds after ctxtop's last sign of life.
pub const ANSWER_LEASE: u64 = 1_500_000_000;
/// Calls from further call paths than this are not overruled.
pub const MAX_OVERRULED: usize = 1024;

/// Bits that say which calls a thread asks about.
pub mod asks {
    /// Those that can kill a context, or change its flags.
    pub const HARM: u32 = 1;
    /// All that take a reference, make a context or change a stack.
    pub const CONTEXTS: u32 = 2;
    /// Those that an open capture may forbid.
    pub const CAPTURES: u32 = 4;
    /// Work that the driver has just refused for its context.
    pub const REFUSALS: u32 = 8;
    /// Work that is queued while another stream is busy. It needs `--races`.
    pub const RACES: u32 = 16;
    /// Those that put another context in place of the current one.
    pub const DISPLACING: u32 = 32;
}

structure! {
    /// Says where an answer goes.
    #[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
    pub struct Ticket {
        /// The place of the thread's slot.
        pub slot: u32,
        pub number: u64,
    }
}

/// What the agent can do about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(standalone), derive(serde::Serialize, serde::Deserialize))]
pub enum Remedy {
    /// The call is not made, and its caller is told that it has succeeded.
    LeaveOut,
    /// The same, but the current context is popped, as the call would have done.
    OnlyPop,
    /// The call is made in relaxed capture mode.
    Relax,
    /// The answer's context is made current, and the call is made again.
    Bind,
    /// The call is made again in the answer's context, and waited for.
    Lend,
    /// The call's stream first waits for the answer's stream.
    Wait,
}

impl Remedy {
    /// A remedy's number in a slot or a record is one more than its place here.
    const ALL: [Remedy; 6] =
        [Remedy::LeaveOut, Remedy::OnlyPop, Remedy::Relax, Remedy::Bind, Remedy::Lend, Remedy::Wait];

    pub fn number(self) -> u8 {
        self as u8 + 1
    }

    pub fn from_number(number: u8) -> Option<Remedy> {
        Remedy::ALL.get(usize::from(number.checked_sub(1)?)).copied()
    }
}

/// By default the call goes on as if nothing had been asked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answer {
    pub remedy: Option<Remedy>,
    /// The context or the stream that the remedy needs.
    pub handle: u64,
    /// The readers' number for the kind of fault that it prevents. The agent only hands it back.
    pub kind: u8,
    /// For how long it also answers the same call in the same state.
    pub milliseconds: u32,
}

#[repr(C)]
pub struct AnswerSlot {
    /// The number of the question that the rest answers.
    pub question: AtomicU64,
    handle: AtomicU64,
    remedy_and_kind: AtomicU32,
    milliseconds: AtomicU32,
}

impl AnswerSlot {
    pub fn store(&self, question: u64, answer: Answer) {
        self.handle.store(answer.handle, Relaxed);
        self.remedy_and_kind.store(pack_ruling(answer.remedy, answer.kind), Relaxed);
        self.milliseconds.store(answer.milliseconds, Relaxed);
        self.question.store(question, Release);
    }

    pub fn load(&self, question: u64) -> Option<Answer> {
        if self.question.load(Acquire) != question {
            return None;
        }
        let (remedy, kind) = unpack_ruling(self.remedy_and_kind.load(Relaxed));
        Some(Answer { remedy, handle: self.handle.load(Relaxed), kind, milliseconds: self.milliseconds.load(Relaxed) })
    }
}

pub fn pack_ruling(remedy: Option<Remedy>, kind: u8) -> u32 {
    u32::from_le_bytes([remedy.map_or(0, Remedy::number), kind, 0, 0])
}

pub fn unpack_ruling(word: u32) -> (Option<Remedy>, u8) {
    let [remedy, kind, ..] = word.to_le_bytes();
    (Remedy::from_number(remedy), kind)
}
