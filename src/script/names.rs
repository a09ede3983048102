//! The names that a script has made so far.

use super::words::{Parsed, Word};
use crate::event::Name;
use crate::text;
use std::collections::{BTreeSet, HashMap};

#[derive(Default)]
pub struct Names {
    exact: BTreeSet<Name>,
    /// The first spelling of each name, by its lower case.
    folded: HashMap<String, Name>,
}

impl Names {
    pub fn count(&self) -> usize {
        self.exact.len()
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.exact.iter().map(|name| &**name)
    }

    pub fn add(&mut self, name: &str) -> Name {
        let name = Name::from(name);
        self.folded.entry(name.to_lowercase()).or_insert_with(|| name.clone());
        self.exact.insert(name.clone());
        name
    }

    /// The name as it was made. Case matters only between names that differ in nothing else.
    pub fn find(&self, name: &str) -> Option<Name> {
        self.exact.get(name).or_else(|| self.folded.get(&name.to_lowercase())).cloned()
    }

    pub fn find_or_add(&mut self, name: &str) -> Name {
        self.find(name).unwrap_or_else(|| self.add(name))
    }

    /// `remedy` says how such a name is made. `also` are reserved words that would do instead.
    pub fn resolve(&self, word: Word<'_>, what: &str, remedy: &str, also: &[&str]) -> Parsed<Name> {
        if let Some(name) = self.find(word.text) {
            return Ok(name);
        }
        let known = also.iter().copied().chain(self.all());
        let name = text::shorten(word.text, 40);
        let hint = match text::nearest(word.text, known) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("make it first with `{}`", remedy.replace("NAME", &name)),
        };
        word.flaw(format!("nothing has made a {what} called `{name}` yet: {hint}"))
    }
}
