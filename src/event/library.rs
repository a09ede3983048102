//! What is learnt about the CUDA libraries in a process.

use super::Name;
use serde::{Deserialize, Serialize};

/// One copy of a library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryFile {
    pub path: Name,
    pub version: Option<Name>,
}

/// An object has got another copy of a library than the one that it came with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shadow {
    /// That object's path, and whose it is.
    pub asker: Name,
    pub owner: Name,
    pub got: LibraryFile,
    pub own: LibraryFile,
    /// Whether the other copy was there before the asker.
    pub is_earlier: bool,
    /// The variable that leads to the other copy.
    pub variable: Option<Name>,
    /// A symbol that the asker needs, and only its own copy has.
    pub symbol: Option<Name>,
    /// The object whose `DT_RPATH` leads to the other copy. The loader searches that before any variable.
    pub rpath_of: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotFound {
    pub name: Name,
    pub asker: Name,
    pub owner: Name,
    pub folders: Vec<Name>,
    /// The asker is linked against it, and was not merely trying its luck.
    pub is_needed: bool,
}

/// The origin is the load in question: by its Python line if that was seen, and else by the object that needed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LibraryNews {
    /// A program begins whose every load is seen.
    Followed,
    Loaded(LibraryFile),
    Needed {
        path: Name,
        by: Name,
    },
    /// A library, or the asker in a `Shadow`.
    Unloaded(Name),
    /// An installed package that uses CUDA.
    Package {
        name: Name,
        version: Name,
    },
    Shadowed(Shadow),
    NotFound(NotFound),
}
