//! From addresses and Python frames to owners and sites.

pub mod command;
mod object_file;
mod owner;
mod packages;
mod program;
mod sources;
mod symbols;

pub use crate::event::python::Frame as PythonFrame;
pub use program::{Program, under_root, without_dots};
pub use symbols::Cell;

use crate::event::{Author, Caller, Frame, Holder, Name, Origin, nvidia};
use owner::{Part, Paths};
use std::sync::Arc;
use symbols::Symbols;

const MOST_CELLS: usize = 4096;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NativeFrame {
    pub object: Vec<u8>,
    /// Which build of the object was loaded, or 0 if that is not known.
    pub stamp: u32,
    /// Within the object.
    pub address: u32,
}

/// A call stack as the agent recorded it, innermost first.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    pub native: Vec<NativeFrame>,
    pub python: Vec<PythonFrame>,
    /// For a library's own thread: the stacks of the Python threads that stood still during the call.
    pub waiters: Vec<Vec<PythonFrame>>,
}

pub struct Blamed {
    pub origin: Origin,
    /// The call was made from under C's `exit`.
    pub under_exit: bool,
    /// Its stack has Python's interpreter where Python's own frames should be.
    pub in_interpreter: bool,
    /// Every frame is a go-between's, so the owner is only a guess.
    pub has_no_owner: bool,
}

/// Remembers every file that it has read, so one serves all processes.
#[derive(Default)]
pub struct Blamer {
    symbols: Symbols,
    paths: Paths,
}

fn is_exit(frame: &Frame) -> bool {
    let in_libc = nvidia::stem(frame.module.as_deref().unwrap_or_default().as_bytes()) == b"libc";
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
    let mut outermost_vendor = None;
    let mut through_binding = false;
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
        _ => (program.own_code.clone(), Author::User, 0),
    }
}

impl Blamer {
    /// The native frames without those of the driver, the agent and any shim of the driver.
    ///
    /// Clusters that share GPUs preload a library that exports the driver's functions and passes each call on. It acts
    /// for its caller, unless it has none, as on a thread of its own.
    fn visible_frames<'a>(&mut self, program: &Program, stack: &'a Stack) -> Vec<(&'a NativeFrame, Part)> {
        let mut visible = Vec::new();
        for frame in &stack.native {
            let part = self.paths.native(program, &frame.object);
            if part != Part::Hidden {
                visible.push((frame, part));
            }
        }
        while let Some((first, part)) = visible.first()
            && owner::is_lone_library(first, part)
        {
            let length = visible.iter().take_while(|(frame, _)| frame.object == first.object).count();
            let has_caller = visible[length..].iter().any(|(_, part)| *part != Part::System);
            if !has_caller || !self.symbols.is_driver_shim(program, visible[length - 1].0, part) {
                break;
            }
            visible.drain(..length);
        }
        visible
    }

    fn python_frames(&mut self, program: &Program, stack: &[PythonFrame]) -> Vec<Placed> {
        let mut frames = Vec::new();
        for frame in stack {
            let part = self.paths.python(program, &frame.file);
            frames.push((self.symbols.python(program, frame, part.is_users()), part));
        }
        frames
    }

    /// The stack's frames, and whether they lie under C's `exit`.
    fn frames(
        &mut self,
        program: &Program,
        native: &[(&NativeFrame, Part)],
        python: &[PythonFrame],
    ) -> (Vec<Placed>, bool) {
        let mut frames = Vec::new();
        for (native, part) in native {
            for frame in self.symbols.native(program, native, part) {
                // Whoever called `exit` is not responsible for what the handlers do.
                if is_exit(&frame) {
                    return (frames, true);
                }
                frames.push((frame.clone(), part.refined(&frame)));
            }
        }
        if !python.is_empty() {
            frames.retain(|(_, part)| *part != Part::Interpreter);
        }
        frames.extend(self.python_frames(program, python));
        (frames, false)
    }

    /// The stack of the thread that waits for a package's own thread: one that stands inside that very package. If
    /// several do so at different lines, it is not known which one the work is for.
    fn waiter(&mut self, program: &Program, owner: &Name, waiters: &[Vec<PythonFrame>]) -> Option<Vec<Placed>> {
        let package = Part::Owner(owner.clone(), Author::Package);
        let mut found: Option<Vec<Placed>> = None;
        for waiter in waiters {
            let frames = self.python_frames(program, waiter);
            let innermost_owner = frames.iter().map(|(_, part)| part).find(|part| matches!(part, Part::Owner(..)));
            if innermost_owner != Some(&package) || !frames.iter().any(|(frame, _)| frame.user) {
                continue;
            }
            if found.as_ref().is_some_and(|other| *other != frames) {
                return None;
            }
            found = Some(frames);
        }
        found
    }

    pub fn cell(&self, file: &str) -> Option<&Cell> {
        self.symbols.cells.get(file)
    }

    pub fn add_cell(&mut self, file: &str, cell: Cell) {
        if self.symbols.cells.len() >= MOST_CELLS {
            self.symbols.cells.clear();
        }
        self.symbols.cells.insert(file.to_owned(), cell);
    }

    /// Renames the user's code if the program turns out to be an installed package, such as `uvicorn`. Otherwise
    /// the two would be one owner. It must see the process's first Python stack before `blame` does.
    pub fn tell_tool_from_user(&mut self, program: &mut Program, stack: &Stack) {
        if !program.is_tool() && stack.python.iter().any(|frame| self.paths.is_in_package_of(program, &frame.file)) {
            program.take_for_a_tool("app");
        }
    }

    /// Whose a shared object is. One of NVIDIA's is named after itself.
    pub fn owner_of_object(&mut self, program: &Program, path: &str) -> (Name, Author) {
        match self.paths.native(program, path.as_bytes()) {
            Part::Owner(owner, author) => (owner, author),
            Part::Vendor | Part::Hidden => (owner::vendor_name(path), Author::Vendor),
            _ => (program.own_code.clone(), Author::User),
        }
    }

    pub fn blame(&mut self, program: &Program, call: Name, stack: &Stack) -> Blamed {
        let native = self.visible_frames(program, stack);
        let (mut frames, under_exit) = self.frames(program, &native, &stack.python);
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
            if under_exit
                && frame.function.is_none()
                && let Some((innermost, part)) = native.first()
                && !self.symbols.imports(program, innermost, part, &call)
            {
                author = Author::Vendor;
            }
        }
        let in_interpreter = frames.iter().any(is_interpreter);
        let has_no_owner = !frames.iter().any(|(_, part)| matches!(part, Part::Owner(..)));
        let mut inferred = false;
        if !frames.iter().any(|(frame, _)| frame.user)
            && let Some(waiter) = self.waiter(program, &owner, &stack.waiters)
        {
            frames.extend(waiter);
            inferred = true;
        }
        let caller = Caller { owner, holder, author, inferred, depth };
        let frames = frames.into_iter().map(|(frame, _)| frame).collect();
        let origin = Origin { call, caller, frames, driver_says: None };
        Blamed { origin, under_exit, in_interpreter, has_no_owner }
    }
}
