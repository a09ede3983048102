//! Words that may begin with an owner's name. The name is kept apart, so that the screen can colour it.

use crate::event::Name;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Phrase {
    pub owner: Option<Name>,
    /// What follows the owner's name, with any space or "'s" that joins it to the name.
    pub rest: String,
}

impl Phrase {
    pub(super) fn plain(text: impl Into<String>) -> Phrase {
        Phrase { owner: None, rest: text.into() }
    }

    /// Makes a phrase such as "torch's kernel".
    pub(super) fn owned_by(owner: &Name, thing: &str) -> Phrase {
        Phrase { owner: Some(owner.clone()), rest: format!("'s {thing}") }
    }
}

impl fmt::Display for Phrase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.owner.as_deref().unwrap_or_default(), self.rest)
    }
}
