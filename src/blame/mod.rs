//! From addresses and Python frames to owners and sites.

mod owner;
mod symbols;

pub use owner::{Program, under_root, without_dots};

use crate::event::{Author, Caller, Frame, Holder, Name, Origin};
use owner::{Part, Paths};
use std::sync::Arc;
use symbols::Symbols;

const MOST_CELLS: usize = 4096;

/// A call stack as the agent recorded it, innermost first.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// Each frame's object, and the address within it.
    pub native: Vec<(Vec<u8>, u32)>,
    /// Each frame's file, function and line.
    pub python: Vec<(String, String, u32)>,
}

pub struct Blamed {
    pub origin: Origin,
    /// The call was made from under C's `exit`.
    pub under_exit: bool,
    /// Its stack has Python's interpreter where Python's own frames should be.
    pub in_interpreter: bool,
}

/// Remembers every file that it has read, so one serves all processes.
#[derive(Default)]
pub struct Blamer {
    symbols: Symbols,
    paths: Paths,
}

fn is_exit(frame: &Frame) -> bool {
    let in_libc = crate::text::file_name(frame.module.as_deref().unwrap_or_default()).starts_with("libc");
    in_libc && matches!(frame.function.as_deref(), Some("exit" | "__GI_exit" | "__run_exit_handlers"))
}

/// A frame, with whose code it is.
type Placed = (Arc<Frame>, Part);

/// A program that embeds Python may have it linked in.
fn is_interpreter((frame, part): &Placed) -> bool {
    *part == Part::Interpreter || frame.function.as_deref() == Some("_PyEval_EvalFrameDefault")
}

/// Going outwards from the call, the owner is the first frame that is not a go-between. Returns its depth too.
fn owner_of(program: &Program, frames: &[Placed]) -> (Name, Author, u32) {
    let (mut outermost_vendor, mut through_binding) = (None, false);
    for (depth, (frame, part)) in (0..).zip(frames) {
        match part {
            Part::Owner(owner, author) => return (owner.clone(), *author, depth),
            Part::Vendor => outermost_vendor = Some(frame.module.as_deref().unwrap_or_default()),
            Part::Binding => through_binding = true,
            _ => {}
        }
    }
    match outermost_vendor {
        _ if frames.is_empty() => ("unknown".into(), Author::Vendor, 0),
        Some(module) if !through_binding => (owner::vendor_name(module), Author::Vendor, 0),
        _ => (program.name.clone(), Author::User, 0),
    }
}

impl Blamer {
    /// The stack's frames, and whether they lie under C's `exit`.
    fn frames(&mut self, program: &Program, stack: &Stack) -> (Vec<Placed>, bool) {
        let mut frames = Vec::new();
        for (object, address) in &stack.native {
            let part = self.paths.native(program, object);
            if part == Part::Hidden {
                continue;
            }
            for frame in self.symbols.native(program, object, *address, &part) {
                // Whoever called `exit` is not responsible for what the handlers do.
                if is_exit(&frame) {
                    return (frames, true);
                }
                frames.push((frame.clone(), part.refined(&frame)));
            }
        }
        if !stack.python.is_empty() {
            frames.retain(|(_, part)| *part != Part::Interpreter);
        }
        for (file, function, line) in &stack.python {
            let part = self.paths.python(program, file);
            frames.push((self.symbols.python(program, file, function, *line, part.is_users()), part));
        }
        (frames, false)
    }

    pub fn knows_cell(&self, file: &str) -> bool {
        self.symbols.cells.contains_key(file)
    }

    pub fn add_cell(&mut self, file: &str, number: u32, text: String) {
        if self.symbols.cells.len() >= MOST_CELLS {
            self.symbols.cells.clear();
        }
        self.symbols.cells.insert(file.to_owned(), (number, text));
    }

    /// Whose a shared object is. One of NVIDIA's is named after itself.
    pub fn owner_of_object(&mut self, program: &Program, path: &str) -> (Name, Author) {
        match self.paths.native(program, path.as_bytes()) {
            Part::Owner(owner, author) => (owner, author),
            Part::Vendor | Part::Hidden => (owner::vendor_name(path), Author::Vendor),
            _ => (program.name.clone(), Author::User),
        }
    }

    pub fn blame(&mut self, program: &Program, call: Name, stack: &Stack) -> Blamed {
        let (frames, under_exit) = self.frames(program, stack);
        let (owner, mut author, depth) = owner_of(program, &frames);
        let mut holder = Holder::Direct(owner.clone());
        if let Some((frame, part)) = frames.first()
            && let Some(module) = &frame.module
            && *part != Part::Binding
            && !owner::is_driver_binding(module)
        {
            // Each copy of the runtime lives in one object, whoever happens to call it.
            holder =
                if *part == Part::Vendor { Holder::Runtime(module.clone()) } else { Holder::Direct(module.clone()) };
            // A static runtime in a stripped object has no names to know it by. But unlike the object's
            // own code, it reaches the driver without importing from it.
            if under_exit && frame.function.is_none() && !self.symbols.imports(program, module, &call) {
                author = Author::Vendor;
            }
        }
        let caller = Caller { owner, holder, author, inferred: false, depth };
        let in_interpreter = frames.iter().any(is_interpreter);
        let frames = frames.into_iter().map(|(frame, _)| frame).collect();
        Blamed { origin: Origin { call, caller, frames, driver_says: None }, under_exit, in_interpreter }
    }
}
