//! The number and the text of a notebook's cell, read from its kernel. The file that it is compiled as does not exist.

use super::attribute::Attributes;
use super::memory::Remote;
use super::python::Interpreter;
use crate::blame::{Blamer, Stack};
use crate::capture::procfs;
use crate::event::Pid;
use std::collections::BTreeMap;

const LONGEST_CELL: usize = 1 << 20;

/// ipykernel names a cell's file `/tmp/ipykernel_PID/HASH.py`.
fn is_cell(file: &str) -> bool {
    file.rsplit('/')
        .nth(1)
        .and_then(|folder| folder.strip_prefix("ipykernel_"))
        .is_some_and(|pid| pid.parse::<u32>().is_ok())
}

/// Most attributes of IPython's objects are traits, which lie in a dict of their own.
fn trait_of(objects: Attributes<'_>, object: usize, name: &str) -> Option<usize> {
    objects.item(objects.find(object, "_trait_values")?, name)
}

/// A process's interpreter, once a cell has been seen in it.
#[derive(Default)]
pub struct Notebook(Option<Interpreter>);

impl Notebook {
    /// If a stack passes through a new cell, reads all that are new, since the kernel may not live long.
    pub fn learn(&mut self, pid: Pid, stack: &Stack, blamer: &mut Blamer) {
        if stack.python.iter().any(|(file, ..)| is_cell(file) && !blamer.knows_cell(file)) {
            self.read(pid, blamer);
        }
    }

    fn read(&mut self, pid: Pid, blamer: &mut Blamer) -> Option<()> {
        let memory = Remote::open(pid)?;
        if self.0.is_none() {
            self.0 = Interpreter::find(pid, &memory, &procfs::mappings(pid));
        }
        let python = self.0.as_ref()?;
        let objects = python.attributes(&memory);
        let shell = trait_of(objects, python.self_in(&memory, "ipykernel/kernelapp.py", "start")?, "shell")?;
        let history = trait_of(objects, trait_of(objects, shell, "history_manager")?, "input_hist_parsed")?;
        let mut files = BTreeMap::<u32, Vec<String>>::new();
        for (file, number) in objects.items(objects.find(objects.find(shell, "compile")?, "_filename_map")?) {
            files.entry(objects.small_integer(number)).or_default().push(objects.python.string(file));
        }
        for (number, mut files) in files {
            // Code that is run silently shares its number with a real cell, and is in no history.
            let text = if files.len() == 1 { objects.element(history, number as usize) } else { None };
            files.retain(|file| !blamer.knows_cell(file));
            for file in files {
                blamer.add_cell(
                    &file,
                    number,
                    text.map(|text| objects.python.long_string(text, LONGEST_CELL)).unwrap_or_default(),
                );
            }
        }
        Some(())
    }
}
