//! The variables that stand for a script's names and handles.

use super::program::{Arg, Identifier};
use crate::event::{Handle, Ordinal};
use crate::script::ContextName;
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Names {
    /// The variables are listed in the order in which they were made.
    pub variables: Vec<Identifier>,
    /// How often each stem has been used.
    uses: HashMap<String, usize>,
    /// The latest variable of each sort and name.
    latest: HashMap<(&'static str, String), Identifier>,
    by_handle: BTreeMap<Handle, (Identifier, u64)>,
}

impl Names {
    /// A stem never has two underscores in a row, so a numbered one equals no other.
    pub fn fresh(&mut self, sort: &str, name: &str) -> Identifier {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let stem = [sort].into_iter().chain(words).collect::<Vec<_>>().join("_");
        let uses = self.uses.entry(stem.clone()).or_default();
        *uses += 1;
        if *uses == 1 && stem != sort { stem } else { format!("{stem}__{uses}") }
    }

    /// Declares a variable for a new handle. The handle is null if the call failed.
    pub fn make(&mut self, sort: &'static str, name: &str, handle: Handle, bytes: u64) -> Arg {
        let variable = self.fresh(sort, name);
        self.variables.push(variable.clone());
        self.latest.insert((sort, name.to_owned()), variable.clone());
        self.bind(variable, handle, bytes)
    }

    /// Binds a handle to a variable that is declared only once, however often it is written.
    pub fn shared(&mut self, variable: Identifier, handle: Handle) -> Arg {
        if self.latest.insert(("", variable.clone()), variable.clone()).is_none() {
            self.variables.push(variable.clone());
        }
        self.bind(variable, handle, 0)
    }

    fn bind(&mut self, variable: Identifier, handle: Handle, bytes: u64) -> Arg {
        if !handle.is_null() {
            self.by_handle.insert(handle, (variable.clone(), bytes));
        }
        Arg::Out(variable)
    }

    pub fn of(&self, handle: Handle) -> Arg {
        if handle == Handle::NO_STREAM {
            return Arg::NoStream;
        }
        match self.by_handle.range(..=handle).next_back() {
            Some((start, (variable, _))) if *start == handle => Arg::Variable(variable.clone()),
            Some((start, (variable, bytes))) if handle.0 - start.0 < *bytes => {
                Arg::Within(variable.clone(), handle.0 - start.0)
            }
            _ => Arg::Null,
        }
    }

    pub fn size_of(&self, handle: Handle) -> Option<u64> {
        Some(self.by_handle.get(&handle)?.1)
    }

    pub fn named(&self, sort: &'static str, name: &str) -> Arg {
        self.latest.get(&(sort, name.to_owned())).map_or(Arg::Null, |variable| Arg::Variable(variable.clone()))
    }

    pub fn context(&self, name: &ContextName) -> Arg {
        match name {
            ContextName::None => Arg::Null,
            ContextName::Primary(device) => self.named("", &primary(*device)),
            ContextName::Created(name) => self.named("context", name),
        }
    }
}

pub fn primary(device: Ordinal) -> Identifier {
    if device == 0 { "primary".to_owned() } else { format!("primary_{device}") }
}
