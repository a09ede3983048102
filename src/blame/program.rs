//! The process whose stacks are being read, and where its files can be opened.

use super::command::{self, Command};
use crate::event::Name;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

const TEST_RUNNERS: [&str; 3] = ["pytest", "py.test", "unittest"];

#[derive(Clone, Debug)]
pub struct Program {
    pub name: Name,
    /// The owner that the user's own scripts and modules make up. It has the program's name, unless that is the name
    /// of a tool that only starts them.
    pub own_code: Name,
    pub executable: String,
    /// Whether the user's code is on the command line. Otherwise a `<string>` is generated code.
    pub is_typed: bool,
    /// Where its file system is, if that is not ours.
    pub root: Option<PathBuf>,
    /// A source file that has changed since then may not be the code that runs.
    pub started: SystemTime,
}

/// Where we can open a process's `path`, given its file system if that is not ours.
pub fn under_root(root: Option<&Path>, path: &Path) -> PathBuf {
    match root {
        Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
        None => path.to_owned(),
    }
}

pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

impl Program {
    pub fn new(name: Name, command: &Command<'_>, root: Option<PathBuf>, started: SystemTime) -> Program {
        let mut program = Program {
            own_code: name.clone(),
            name,
            executable: command.executable.to_owned(),
            is_typed: command.is_typed(),
            root,
            started,
        };
        if TEST_RUNNERS.contains(&&*program.name) {
            program.take_for_a_tool("tests");
        }
        program
    }

    /// The program is an installed tool, so the user's code needs another name, and no `-c` in its workers is theirs.
    pub(super) fn take_for_a_tool(&mut self, own_code: &str) {
        self.own_code = own_code.into();
        self.is_typed = false;
    }

    pub(super) fn is_tool(&self) -> bool {
        self.own_code != self.name
    }

    pub fn is_python(&self) -> bool {
        command::is_python(&self.executable)
    }

    /// Where we can open one of its files.
    pub(super) fn locate(&self, path: &Path) -> PathBuf {
        under_root(self.root.as_deref(), path)
    }
}
