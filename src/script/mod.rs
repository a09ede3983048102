//! The `.ctx` script language: its syntax tree, its parser and the lessons written in it.

mod action;
mod error;
pub mod lessons;
mod names;
mod parse;
mod source;
mod words;

pub use action::{Action, BenchMode, ContextName, Policy, exact_size};
pub use error::Errors;
pub use parse::{DIRECTIVES, VERBS, parse};
#[cfg(all(has_agent, any(test, fuzzing)))]
pub use source::decode;
pub use source::{load, read};

use crate::event::{CaptureState, Code, Name, Ordinal};

pub const MAIN_THREAD: &str = "main";
pub const MAX_STEPS: usize = 250_000;
pub const MAX_DEVICES: Ordinal = 16;
pub const MAX_THREADS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// The file or lesson, as the user named it.
    pub name: String,
    pub text: String,
    pub title: Option<String>,
    pub lines: Vec<Line>,
    /// One more than the highest GPU that it uses.
    pub devices: Ordinal,
    /// The memory that each of its GPUs has, if it states that.
    pub card: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// From 1.
    pub number: u32,
    pub item: Item,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Say(String),
    Step(Step),
    Expect(Expectation),
    /// A question about the next step, put before it runs.
    Ask(Question),
    /// The rest of the script runs in a fresh process.
    Restart,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub owner: Name,
    pub thread: Name,
    pub action: Action,
    pub expected: Option<Code>,
}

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
    /// What one owner holds, or all do.
    Memory {
        owner: Option<Name>,
        bytes: u64,
    },
    /// The worst finding if the process ended here, with its level if one is given.
    Finding {
        kind: Option<String>,
        level: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Result,
    Stack(Name),
}

impl Script {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.lines.iter().filter_map(|line| match &line.item {
            Item::Step(step) => Some(step),
            _ => None,
        })
    }

    /// Whether it makes a kernel fault, which is never done on a real GPU.
    pub fn faults(&self) -> bool {
        self.steps().any(|step| step.action == Action::Fault)
    }
}

impl Step {
    /// The step as it is typed, without its expected result.
    pub fn text(&self) -> String {
        match &*self.thread {
            MAIN_THREAD => format!("{}: {}", self.owner, self.action),
            thread => format!("{}@{thread}: {}", self.owner, self.action),
        }
    }
}
