//! Who made a call, and from where.

use super::Name;
use crate::text;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Author {
    /// The program or one of its plug-ins.
    User,
    /// An installed package.
    Package,
    /// NVIDIA's own libraries, acting for nobody that we can see.
    Vendor,
    Script,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    pub owner: Name,
    /// Whom a primary reference taken by this call belongs to: a copy of the runtime, or the owner.
    pub holder: Name,
    pub author: Author,
    /// The frames are those of an earlier call of the same kernel.
    pub inferred: bool,
    /// Which frame is the owner's, counted from the innermost.
    pub depth: u32,
}

const RUNTIME: &str = "'s runtime";

impl Caller {
    /// The holder that stands for the copy of the runtime in a library, or in a script's owner.
    pub fn runtime_of(host: &str) -> Name {
        format!("{host}{RUNTIME}").into()
    }

    pub fn is_runtime(&self) -> bool {
        self.holder.ends_with(RUNTIME)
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
        frame.map_or_else(|| "an unknown place".to_owned(), Frame::place)
    }

    /// A script has no loops, so there an owner that repeats a call stands for one site.
    pub fn same_site(&self, other: &Origin) -> bool {
        self.call == other.call
            && self.caller.owner == other.caller.owner
            && (self.caller.author == Author::Script || !self.frames.is_empty() && self.frames == other.frames)
    }
}
