//! Who made a call, and from where.

use super::Name;
use super::calls::{self, Class, Row};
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
    /// `train.py:10`, or the library where there is no line. A package's file has its path in the package.
    pub fn place(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), None) => format!("{}:{line}", python_path(file)),
            (Some(file), Some(line), Some(_)) => format!("{}:{line}", text::file_name(file)),
            (Some(file), None, _) | (None, _, Some(file)) => text::file_name(file).to_owned(),
            (None, _, None) => "unknown place".to_owned(),
        }
    }

    /// Whether it is Python's standard library or generated code, which tell nobody where to look.
    fn is_plumbing(&self) -> bool {
        if self.module.is_some() {
            return false;
        }
        let Some(file) = &self.file else { return false };
        !self.user && (file.starts_with('<') || is_in_python_folder(file) && within_packages(file).is_none())
    }
}

pub fn is_in_python_folder(file: &str) -> bool {
    file.contains("/lib/python3") || file.contains("/lib64/python3")
}

fn within_packages(file: &str) -> Option<&str> {
    Some(file.rsplit_once("/site-packages/").or(file.rsplit_once("/dist-packages/"))?.1)
}

/// As much of a path as tells which file it is.
fn python_path(file: &str) -> &str {
    if let Some(path) = within_packages(file) {
        return path;
    }
    // A name such as `__init__.py` needs its folder.
    let folders = if text::file_name(file).starts_with("__") { 1 } else { 0 };
    match file.rmatch_indices('/').nth(folders) {
        Some((at, _)) => &file[at + 1..],
        None => file,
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
    /// The user's lines are not from this call's own stack. They are those of the thread that waited for it or, for
    /// a launch that was sampled, those of an earlier launch of the same kernel.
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
    /// The driver's own reason, for a call that failed.
    pub driver_says: Option<Name>,
}

impl Origin {
    pub fn owner(&self) -> &Name {
        &self.caller.owner
    }

    pub fn with_reason(&self, driver_says: Name) -> Arc<Origin> {
        Arc::new(Origin { driver_says: Some(driver_says), ..self.clone() })
    }

    pub fn row(&self) -> Option<&'static Row> {
        calls::find(&self.call)
    }

    /// What the function does, if it has a row.
    pub fn class(&self) -> Option<Class> {
        Some(self.row()?.class)
    }

    /// Whether it was called while an object was being destroyed, as far as its functions' names show.
    pub fn is_in_finaliser(&self) -> bool {
        self.frames.iter().any(|frame| {
            let function = frame.function.as_deref().unwrap_or_default();
            let in_weakref = frame.file.as_deref().is_some_and(|file| text::file_name(file) == "weakref.py");
            function == "__del__"
                || function.contains("_dealloc")
                || function.contains("::~")
                || in_weakref && function == "__call__"
        })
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
        if self.site().is_some() {
            self.user_frames().take(3).collect()
        } else {
            self.owners_frames().take(3).collect()
        }
    }

    fn owners_frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().skip(self.caller.depth as usize).map(Arc::as_ref).filter(|frame| !frame.is_plumbing())
    }

    /// "driver.py:17, from app.py:3". A library without lines is named once, however many of the frames it has.
    pub fn trail(&self) -> String {
        let mut places: Vec<String> = self.telling_frames().into_iter().map(Frame::place).collect();
        places.dedup();
        if places.is_empty() { self.place() } else { places.join(", from ") }
    }

    /// The site, or failing that the owner's innermost frame.
    pub fn place(&self) -> String {
        let frame = self.site().or(self.owners_frames().next());
        frame.map_or("an unknown place".to_owned(), Frame::place)
    }

    /// Whether they are one function, called from what a person would take for one place.
    pub fn same_place(&self, other: &Origin) -> bool {
        self.call == other.call && self.trail() == other.trail()
    }

    /// A script has no loops, so there an owner that repeats a call stands for one site.
    pub fn same_site(&self, other: &Origin) -> bool {
        self.call == other.call
            && self.caller.owner == other.caller.owner
            && (self.caller.author == Author::Script || !self.frames.is_empty() && self.frames == other.frames)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn called_from(modules: &[&str]) -> Origin {
        let holder = Holder::Direct("torch".into());
        let caller = Caller { owner: "torch".into(), holder, author: Author::Package, inferred: false, depth: 0 };
        let frame = |module: &&str| Arc::new(Frame { module: Some((*module).into()), ..Frame::default() });
        Origin { call: "cuMemAlloc_v2".into(), caller, frames: modules.iter().map(frame).collect(), driver_says: None }
    }

    #[test]
    fn a_trail_names_a_library_without_lines_once() {
        assert_eq!(called_from(&["liba.so", "liba.so", "liba.so"]).trail(), "liba.so");
        assert_eq!(called_from(&["liba.so", "liba.so", "libb.so"]).trail(), "liba.so, from libb.so");
        assert_eq!(called_from(&["liba.so", "libb.so", "liba.so"]).trail(), "liba.so, from libb.so, from liba.so");
    }

    #[test]
    fn a_trail_without_frames_says_that_the_place_is_unknown() {
        assert_eq!(called_from(&[]).trail(), "an unknown place");
    }
}
