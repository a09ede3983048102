//! From addresses and Python frames to owners and sites.

mod owner;
mod symbols;

pub use owner::{Program, under_root};

use crate::event::{Author, Caller, Frame, Name, Origin};
use owner::{Part, Paths};
use std::sync::Arc;
use symbols::Symbols;

/// A call stack as the agent recorded it, innermost first.
#[derive(Default)]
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
}

/// Remembers every file that it has read, so one serves all processes.
#[derive(Default)]
pub struct Blamer {
    symbols: Symbols,
    paths: Paths,
}

fn is_exit(frame: &Frame) -> bool {
    let in_libc = frame.module.as_deref().is_some_and(|module| crate::text::file_name(module).starts_with("libc"));
    in_libc && matches!(frame.function.as_deref(), Some("exit" | "__GI_exit" | "__run_exit_handlers"))
}

impl Blamer {
    /// Going outwards from the call, the owner is the first frame that is not a go-between.
    pub fn blame(&mut self, program: &Program, call: Name, stack: &Stack) -> Blamed {
        let mut frames: Vec<(Arc<Frame>, Part)> = Vec::new();
        for (object, address) in &stack.native {
            let part = self.paths.native(program, object);
            if part != Part::Hidden {
                let resolved = self.symbols.native(program, object, *address, &part);
                frames.extend(resolved.into_iter().map(|frame| (frame.clone(), part.refined(&frame))));
            }
        }
        // Whoever called `exit` is not responsible for what the handlers do.
        let exit = frames.iter().position(|(frame, _)| is_exit(frame));
        frames.truncate(exit.unwrap_or(frames.len()));
        if !stack.python.is_empty() && exit.is_none() {
            frames.retain(|(_, part)| *part != Part::Interpreter);
            for (file, function, line) in &stack.python {
                let part = self.paths.python(program, file);
                frames.push((self.symbols.python(program, file, function, *line, part.is_users()), part));
            }
        }

        let responsible = frames.iter().find_map(|(_, part)| match part {
            Part::Owner(owner, author) => Some((owner.clone(), *author)),
            _ => None,
        });
        let (owner, author) =
            responsible.unwrap_or_else(|| match frames.iter().rfind(|(_, part)| *part == Part::Vendor) {
                _ if frames.is_empty() => ("unknown".into(), Author::Vendor),
                Some((frame, _)) if frames.iter().all(|(_, part)| *part != Part::Binding) => {
                    (owner::library_name(frame.module.as_deref().unwrap_or_default()), Author::Vendor)
                }
                _ => (program.name.clone(), Author::User),
            });
        // Each copy of the runtime lives in one object, whoever happens to call it.
        let direct = frames.first().filter(|(frame, part)| *part != Part::Binding && !owner::is_driver_binding(frame));
        let holder = match direct.and_then(|(frame, part)| Some((frame.module.as_ref()?, part))) {
            Some((module, Part::Vendor)) => Caller::runtime_of(module),
            Some((module, _)) => module.clone(),
            None => owner.clone(),
        };
        // A static runtime in a stripped object has no names to know it by. But unlike the object's
        // own code, it reaches the driver without importing from it.
        let nameless = direct
            .filter(|(frame, _)| frame.function.is_none() && exit.is_some())
            .and_then(|(frame, _)| frame.module.as_deref());
        let author = if nameless.is_some_and(|module| !self.symbols.imports(program, module, &call)) {
            Author::Vendor
        } else {
            author
        };
        let depth = frames.iter().position(|(_, part)| matches!(part, Part::Owner(..))).unwrap_or(0) as u32;
        let caller = Caller { owner, holder, author, inferred: false, depth };
        Blamed {
            origin: Origin { call, caller, frames: frames.into_iter().map(|(frame, _)| frame).collect() },
            under_exit: exit.is_some(),
        }
    }
}
