//! Who made a call, and from where.

use super::Name;
use super::calls::{self, Class};
use crate::text;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: Option<Name>,
    pub file: Option<Name>,
    pub line: Option<u32>,
    /// The shared library or program, for a native frame.
    pub module: Option<Name>,
    /// The text of the line, kept for the user's own code so that a trace needs no other file.
    pub source: Option<Name>,
    /// Whether this is a line of the user's own code.
    pub user: bool,
}

impl Frame {
    /// `train.py:10`, or the function and library where there is no line.
    pub fn place(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{}:{line}", text::file_name(file)),
            (Some(file), None, _) | (None, _, Some(file)) => text::file_name(file).to_owned(),
            (None, _, None) => "unknown place".to_owned(),
        }
    }
}

/// Whose code the owner is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    /// The program or one of its plug-ins.
    User,
    /// An installed package.
    Package,
    /// NVIDIA's own libraries, acting for nobody that we can see.
    Vendor,
    Script,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    pub owner: Name,
    pub holder: Holder,
    pub author: Author,
    /// The frames are those of an earlier call of the same kernel.
    pub inferred: bool,
    /// Which frame is the owner's, counted from the innermost.
    pub depth: u32,
}

/// Whom a primary reference that a call takes belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The library or owner that called the driver itself.
    Direct(Name),
    /// The copy of the runtime in this library, or in this owner of a script.
    Runtime(Name),
}

impl Caller {
    pub fn is_runtime(&self) -> bool {
        matches!(self.holder, Holder::Runtime(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The driver's name for the function.
    pub call: Name,
    pub caller: Caller,
    /// Innermost first.
    pub frames: Vec<Arc<Frame>>,
}

impl Origin {
    pub fn owner(&self) -> &Name {
        &self.caller.owner
    }

    /// What the function does, if it has a row.
    pub fn class(&self) -> Option<Class> {
        Some(calls::find(&self.call)?.class)
    }

    /// The user's own lines, innermost first.
    pub fn user_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().map(Arc::as_ref).filter(|frame| frame.user)
    }

    /// The innermost line of the user's own code.
    pub fn site(&self) -> Option<&Frame> {
        self.user_frames().next()
    }

    /// The site and its callers or, with no line of the user's own, the owner's innermost frames.
    /// A helper of the user's own must not hide the line that matters, so there are three.
    pub fn telling_frames(&self) -> Vec<&Frame> {
        let owners = self.frames.iter().skip(self.caller.depth as usize).map(Arc::as_ref);
        if self.site().is_some() { self.user_frames().take(3).collect() } else { owners.take(3).collect() }
    }

    /// "driver.py:17, from app.py:3".
    pub fn trail(&self) -> String {
        self.telling_frames().into_iter().map(Frame::place).collect::<Vec<_>>().join(", from ")
    }

    /// The site, or failing that the owner's innermost frame.
    pub fn place(&self) -> String {
        let frame = self.site().or(self.frames.get(self.caller.depth as usize).map(Arc::as_ref));
        frame.map_or("an unknown place".to_owned(), Frame::place)
    }

    /// A script has no loops, so there an owner that repeats a call stands for one site.
    pub fn same_site(&self, other: &Origin) -> bool {
        self.call == other.call
            && self.caller.owner == other.caller.owner
            && (self.caller.author == Author::Script || !self.frames.is_empty() && self.frames == other.frames)
    }
}
