//! A program in no language yet.

use crate::event::Code;
use std::collections::{BTreeMap, BTreeSet};

/// A variable or a thread: ASCII letters, digits and underscores, which no language reserves.
pub type Identifier = String;

pub const MAIN: &str = "main_thread";

#[derive(Default)]
pub struct Program {
    pub title: String,
    /// Each `restart` begins another process. They run one after another.
    pub processes: Vec<Process>,
    pub unchecked: Vec<u32>,
}

#[derive(Default)]
pub struct Process {
    /// The main thread is not listed.
    pub threads: Vec<Identifier>,
    pub variables: Vec<Identifier>,
    pub statements: Vec<Statement>,
}

pub enum Statement {
    Comment(String),
    Check(Identifier, Check),
    /// Calls a function of the support file that takes no arguments.
    Do(&'static str),
    /// The child's statements run at once, and the parent waits for them.
    Fork(Identifier, Vec<Statement>),
}

pub struct Check {
    pub function: Function,
    pub args: Vec<Arg>,
    pub expected: Expected,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Driver(&'static str),
    /// A driver function whose result is renamed as the runtime would report it.
    ThroughRuntime(&'static str),
    /// It is in the support file, in a section of its name.
    Support(&'static str),
}

#[derive(Clone, PartialEq)]
pub enum Arg {
    Number(u32),
    Size(u64),
    Null,
    /// What the driver leaves for a stream that it could not create.
    NoStream,
    Variable(Identifier),
    /// An address this many bytes into a buffer.
    Within(Identifier, u64),
    Out(Identifier),
    /// A constant, and the section of the support file that has it.
    Ptx(&'static str, &'static str),
    Kernel(&'static str),
    Flag(bool),
    List(Vec<Arg>),
}

#[derive(Clone, Copy)]
pub enum Expected {
    Any,
    Result(Code),
    Number(u32),
    Truth(bool),
}

/// What a program's statements use, so that it declares nothing else.
#[derive(Default)]
pub struct Needs<'a> {
    pub functions: BTreeMap<&'static str, &'a [Arg]>,
    pub sections: BTreeSet<&'static str>,
    pub results: BTreeMap<u32, String>,
}

impl<'a> Needs<'a> {
    pub fn of(program: &'a Program) -> Needs<'a> {
        let mut needs = Needs { sections: ["base"].into(), ..Needs::default() };
        for process in &program.processes {
            needs.add(&process.statements);
        }
        needs
    }

    fn add(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            match statement {
                Statement::Comment(_) => {}
                Statement::Do(name) => _ = self.sections.insert(name),
                Statement::Fork(_, inner) => self.add(inner),
                Statement::Check(_, check) => self.add_check(check),
            }
        }
    }

    fn add_check(&mut self, check: &'a Check) {
        match check.function {
            Function::Driver(name) => _ = self.functions.insert(name, &check.args),
            Function::ThroughRuntime(name) => {
                self.functions.insert(name, &check.args);
                self.sections.insert("as_runtime");
            }
            Function::Support(name) => _ = self.sections.insert(name),
        }
        for arg in &check.args {
            if let Arg::Ptx(_, section) = arg {
                self.sections.insert(section);
            }
        }
        if let Expected::Result(code) = check.expected {
            self.results.insert(code.0, constant(code));
        }
    }

    /// The needed parts of a support file, in which `marker` and a name start each section.
    pub fn cut(&self, support: &'static str, marker: &str) -> Vec<&'static str> {
        let sections = support.split(marker).filter_map(|section| section.split_once('\n'));
        sections.filter(|(name, _)| self.sections.contains(name)).map(|(_, text)| text.trim_end()).collect()
    }
}

/// The name that CUDA's header has for a result.
pub fn constant(code: Code) -> String {
    if code.is_ok() {
        return "CUDA_SUCCESS".to_owned();
    }
    format!("CUDA_ERROR_{}", code.to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// A size as programmers write it, before and after the shift.
pub fn shifted(bytes: u64) -> (u64, String) {
    match [30, 20, 10].into_iter().find(|shift| bytes > 0 && bytes.trailing_zeros() >= *shift) {
        Some(shift) => (bytes >> shift, format!(" << {shift}")),
        None => (bytes, String::new()),
    }
}

/// Outside text as lines that can follow a comment sign. In C a backslash would carry the comment on.
pub fn comment_lines(text: &str) -> Vec<String> {
    let text = crate::text::clean(text).replace('\\', "\u{2216}").replace("??", "? ?");
    textwrap::wrap(&text, 110).into_iter().map(Into::into).collect()
}
