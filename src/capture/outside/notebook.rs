//! The number and the text of a notebook's cell, read from its kernel. The file that it is compiled as does not exist.

use super::attribute::Attributes;
use super::memory::Remote;
use super::python::Interpreter;
use crate::blame::{Blamer, Cell, PythonFrame, Stack};
use crate::capture::procfs;
use crate::event::Pid;
use crate::text::file_name;
use std::collections::HashMap;

const LONGEST_CELL: usize = 1 << 20;
const MOST_CELLS: usize = 1 << 14;
/// A running kernel can be read half-way through a change, so a cell is looked for this many times.
const ATTEMPTS: usize = 4;
/// ipykernel names a cell's file after the MurmurHash2 of its text, with this seed.
const HASH_SEED: u32 = 0xC70F_6907;
/// The files that `%%time` and `%%timeit` compile the rest of their cell as.
const TIMED_FILES: [&str; 3] = ["<timed exec>", "<timed eval>", "<magic-timeit>"];

/// ipykernel names a cell's file `/tmp/ipykernel_PID/HASH.py`.
fn is_cell(file: &str) -> bool {
    let Some(folder) = file.rsplit('/').nth(1) else { return false };
    folder.strip_prefix("ipykernel_").is_some_and(|pid| pid.parse::<u32>().is_ok())
}

/// Most attributes of IPython's objects are traits, which lie in a dict of their own.
fn trait_of(objects: Attributes<'_>, object: usize, name: &str) -> Option<usize> {
    objects.item(objects.find(object, "_trait_values")?, name)
}

/// IPython drops the blank lines at the start of any code, and counts lines from what follows.
fn without_blank_start(mut code: &str) -> &str {
    while let Some((first, rest)) = code.split_once('\n')
        && first.trim().is_empty()
    {
        code = rest;
    }
    code
}

/// What follows the first line, if that is a magic for the whole cell, such as `%%capture`.
fn body_of(code: &str) -> Option<&str> {
    Some(without_blank_start(code).strip_prefix("%%")?.split_once('\n')?.1)
}

/// The cell as it is shown, where `code` is the part at its end that was compiled.
fn cell_of(number: u32, typed: &str, code: &str) -> Cell {
    let text = without_blank_start(typed);
    let skipped_lines = text.lines().count() - without_blank_start(code).lines().count();
    Cell { number, text: text.to_owned(), skipped_lines: skipped_lines as u32 }
}

/// Each cell of the history by the names of the files that it may have been compiled as. A magic such as `%%capture`
/// runs the rest of its cell as a cell of its own, under the number of the next one.
fn cells_by_name(history: &[String]) -> HashMap<String, Cell> {
    let mut cells = HashMap::new();
    for (number, typed) in (0..).zip(history) {
        for code in std::iter::successors(Some(typed.as_str()), |code| body_of(code)) {
            // The history has lost the line breaks at the end.
            for ending in ["", "\n", "\n\n", "\n\n\n"] {
                let hash = murmur2::murmur2(format!("{code}{ending}").as_bytes(), HASH_SEED);
                cells.insert(format!("{hash}.py"), cell_of(number, typed, code));
            }
        }
    }
    cells
}

/// Reads the text of each cell that has been run, in the order of their numbers.
fn history_of(objects: Attributes<'_>, shell: usize) -> Option<Vec<String>> {
    let typed = trait_of(objects, trait_of(objects, shell, "history_manager")?, "input_hist_raw")?;
    let mut history = Vec::new();
    while history.len() < MOST_CELLS
        && let Some(text) = objects.element(typed, history.len())
    {
        history.push(objects.python.long_string(text, LONGEST_CELL));
    }
    Some(history)
}

/// Timed code has the same file whichever cell it is from. It is known only while that cell runs, as one of its callers.
fn name_timed_frames(frames: &mut [PythonFrame], blamer: &mut Blamer) {
    for at in 0..frames.len() {
        if !TIMED_FILES.contains(&frames[at].file.as_str()) {
            continue;
        }
        let Some(caller) = frames[at..].iter().rfind(|frame| is_cell(&frame.file)) else { continue };
        let Some(cell) = blamer.cell(&caller.file) else { continue };
        let Some(body) = std::iter::successors(body_of(&cell.text), |code| body_of(code)).last() else { continue };
        let function = frames[at].function.as_str();
        let is_in_cell = ["<module>", "inner"].contains(&function) || body.contains(&format!("def {function}("));
        if is_in_cell {
            let file = format!("{}:timed", caller.file);
            blamer.add_cell(&file, cell_of(cell.number, &cell.text, body));
            frames[at].file = file;
        }
    }
}

fn has_unknown_cell(frames: &[PythonFrame], blamer: &mut Blamer) -> bool {
    frames.iter().any(|frame| is_cell(&frame.file) && blamer.cell(&frame.file).is_none())
}

/// A process's interpreter, once a cell has been seen in it.
#[derive(Default)]
pub struct Notebook {
    python: Option<Interpreter>,
    /// The address of IPython's shell, which lives as long as the kernel. It is kept because it is found through the
    /// main thread's frames, which cannot be followed reliably while that thread runs.
    shell: Option<usize>,
}

impl Notebook {
    /// If a stack passes through a new cell, reads all that are new, since the kernel may not live long.
    pub fn learn(&mut self, pid: Pid, stack: &mut Stack, blamer: &mut Blamer) {
        for frames in std::iter::once(&mut stack.python).chain(&mut stack.waiters) {
            for _ in 0..ATTEMPTS {
                if !has_unknown_cell(frames, blamer) {
                    break;
                }
                self.read(pid, blamer);
            }
            name_timed_frames(frames, blamer);
        }
    }

    fn read(&mut self, pid: Pid, blamer: &mut Blamer) -> Option<()> {
        let memory = Remote::open(pid)?;
        if self.python.is_none() {
            self.python = Interpreter::find(pid, &memory, &procfs::mappings(pid));
        }
        let python = self.python.as_ref()?;
        let objects = python.attributes(&memory);
        if self.shell.is_none() {
            let application = python.self_in(&memory, "ipykernel/kernelapp.py", "start")?;
            self.shell = trait_of(objects, application, "shell");
        }
        let shell = self.shell?;
        // The kernel runs on meanwhile, and adds a cell to its history before it gives the cell a file. So the files
        // are read first, and the history afresh. The other way round, a new cell would be taken for a silent one.
        let files = objects.items(objects.find(objects.find(shell, "compile")?, "_filename_map")?);
        let mut cells = cells_by_name(&history_of(python.attributes(&Remote::open(pid)?), shell)?);
        for (file, number) in files {
            let file = objects.python.string(file);
            if blamer.cell(&file).is_none() {
                // Code that is run silently is in no history.
                let silent = cell_of(objects.small_integer(number), "", "");
                blamer.add_cell(&file, cells.remove(file_name(&file)).unwrap_or(silent));
            }
        }
        Some(())
    }
}
