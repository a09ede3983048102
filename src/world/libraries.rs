//! The CUDA libraries in a process, and those that it wanted and did not get.

use super::Mark;
use crate::event::library::{LibraryFile, LibraryNews, NotFound, Shadow};
use crate::event::{Author, Name};
use crate::text;
use std::collections::BTreeMap;

/// Each list takes no new entry past this many.
const MOST: usize = 256;

#[derive(Clone, Debug)]
pub struct Library {
    pub file: LibraryFile,
    pub load: Mark,
    /// The owners of the objects that are linked against it.
    pub needed_by: Vec<Name>,
    pub is_unloaded: bool,
}

#[derive(Clone, Debug)]
pub struct Shadowed {
    pub shadow: Shadow,
    /// The asker's load.
    pub load: Mark,
    pub is_unloaded: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Libraries {
    /// Whether every load was seen, with its line.
    pub is_followed: bool,
    /// In the order of their loading.
    pub loaded: Vec<Library>,
    pub packages: BTreeMap<Name, Name>,
    pub shadowed: Vec<Shadowed>,
    pub not_found: Vec<(NotFound, Mark)>,
    pub(super) has_overflowed: bool,
}

/// "libcudnn" for any copy of it.
pub fn library_name(path: &str) -> &str {
    let name = text::file_name(path);
    name.split_once(".so").map_or(name, |(stem, _)| stem)
}

impl Library {
    pub fn name(&self) -> &str {
        library_name(&self.file.path)
    }

    /// One that is opened by name shows no sign of who did that, unless loads are followed.
    pub fn loaded_by(&self) -> Option<&Name> {
        let origin = &self.load.origin;
        if !origin.frames.is_empty() && origin.caller.author != Author::Vendor {
            return Some(origin.owner());
        }
        let first_owner = self.needed_by.iter().find(|owner| !crate::event::nvidia::is_cuda_library(owner.as_bytes()));
        first_owner.or(self.needed_by.first())
    }
}

impl Libraries {
    pub fn at(&self, path: &str) -> Option<&Library> {
        self.loaded.iter().find(|library| *library.file.path == *path)
    }

    pub fn driver_version(&self) -> Option<&Name> {
        self.loaded.iter().find(|library| library.name() == "libcuda")?.file.version.as_ref()
    }

    fn load(&mut self, file: &LibraryFile, load: Mark) {
        // A loader that fails, and then finds the right copy another way, has recovered.
        self.shadowed.retain(|old| !(old.is_unloaded && old.shadow.own.path == file.path));
        self.not_found.retain(|(old, _)| match old.is_needed {
            true => *old.name != *text::file_name(&file.path),
            false => library_name(&old.name) != library_name(&file.path),
        });
        self.loaded.retain(|old| old.file.path != file.path);
        if self.loaded.len() < MOST {
            self.loaded.push(Library { file: file.clone(), load, needed_by: Vec::new(), is_unloaded: false });
        } else {
            self.has_overflowed = true;
        }
    }

    pub(super) fn learn(&mut self, news: &LibraryNews, mark: Option<Mark>) {
        match (news, mark) {
            (LibraryNews::Followed, _) => *self = Libraries { is_followed: true, ..Libraries::default() },
            (LibraryNews::Loaded(file), Some(mark)) => self.load(file, mark),
            (LibraryNews::Needed { path, by }, _) => {
                for library in self.loaded.iter_mut().filter(|library| library.file.path == *path) {
                    if !library.needed_by.contains(by) && library.needed_by.len() < MOST {
                        library.needed_by.push(by.clone());
                    }
                }
            }
            (LibraryNews::Unloaded(path), _) => {
                for library in &mut self.loaded {
                    library.is_unloaded |= library.file.path == *path;
                }
                for shadowed in &mut self.shadowed {
                    shadowed.is_unloaded |= shadowed.shadow.asker == *path;
                }
            }
            (LibraryNews::Package { name, version }, _) if self.packages.len() < MOST => {
                _ = self.packages.insert(name.clone(), version.clone())
            }
            (LibraryNews::Shadowed(shadow), Some(load)) if self.shadowed.len() < MOST => {
                self.shadowed.push(Shadowed { shadow: shadow.clone(), load, is_unloaded: false })
            }
            (LibraryNews::NotFound(wanted), Some(load)) if self.not_found.len() < MOST => {
                self.not_found.retain(|(old, _)| (&old.name, old.is_needed) != (&wanted.name, wanted.is_needed));
                self.not_found.push((wanted.clone(), load));
            }
            (LibraryNews::Shadowed(_) | LibraryNews::NotFound(_), Some(_)) => self.has_overflowed = true,
            _ => {}
        }
    }
}
