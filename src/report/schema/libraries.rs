//! A process's `libraries`, and the `library` of a finding about one.

use super::call::Site;
use crate::event::{Name, library};
use crate::report::libraries::unknown;
use crate::world;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Library {
    name: String,
    #[serde(flatten)]
    copy: LibraryFile,
    loaded_by: Option<Name>,
    needed_by: BTreeSet<Name>,
    #[serde(flatten)]
    site: Site,
    unloaded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Library {
    pub fn of(library: &world::libraries::Library) -> Library {
        Library {
            name: library.name().to_owned(),
            copy: LibraryFile::of(&library.file),
            loaded_by: library.loaded_by().cloned(),
            needed_by: library.needed_by.iter().cloned().collect(),
            site: Site::of(&library.load.origin),
            unloaded: library.is_unloaded,
            reason: unknown(library),
        }
    }
}

#[derive(Serialize)]
struct LibraryFile {
    path: Name,
    version: Option<Name>,
}

impl LibraryFile {
    fn of(file: &library::LibraryFile) -> LibraryFile {
        LibraryFile { path: file.path.clone(), version: file.version.clone() }
    }
}

#[derive(Serialize)]
pub struct Shadow {
    asker: Name,
    got: LibraryFile,
    own: LibraryFile,
    earlier: bool,
    variable: Option<Name>,
    rpath_of: Option<Name>,
    symbol: Option<Name>,
}

impl Shadow {
    pub fn of(shadow: &library::Shadow) -> Shadow {
        Shadow {
            asker: shadow.asker.clone(),
            got: LibraryFile::of(&shadow.got),
            own: LibraryFile::of(&shadow.own),
            earlier: shadow.is_earlier,
            variable: shadow.variable.clone(),
            rpath_of: shadow.rpath_of.clone(),
            symbol: shadow.symbol.clone(),
        }
    }
}
