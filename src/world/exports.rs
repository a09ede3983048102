//! The buffers and events that a process has offered to others.

use super::{Mark, Process, Resource, World};
use crate::event::{Handle, Role};
use std::collections::BTreeMap;

/// Past this many the oldest is forgotten.
const MOST: usize = 4096;

#[derive(Clone, Debug)]
pub struct Export {
    token: Handle,
    /// The latest call that gave the token.
    pub call: Mark,
    pub made: Option<Mark>,
    pub freed: Option<Mark>,
}

/// By the index of the call that made the resource or, if that was not seen, of the export.
#[derive(Clone, Debug, Default)]
pub struct Exports(BTreeMap<u64, Export>);

impl Exports {
    pub(super) fn note_free(&mut self, resource: &Resource, by: &Mark) {
        if let Some(export) = self.0.get_mut(&resource.made.index) {
            export.freed = Some(by.clone());
        }
    }

    pub(super) fn weight(&self) -> usize {
        self.0.len()
    }
}

impl Process {
    pub(super) fn export(&mut self, role: Role, handle: Handle, token: Handle, call: &Mark) {
        let made = self.resources.find(role, handle).map(|resource| resource.made.clone());
        if self.exports.0.len() >= MOST {
            self.exports.0.pop_first();
            self.bounds.insert(super::Bound::Exports);
        }
        let index = made.as_ref().unwrap_or(call).index;
        self.exports.0.insert(index, Export { token, call: call.clone(), made, freed: None });
    }
}

impl World {
    pub fn export_of(&self, token: Handle) -> Option<(&Process, &Export)> {
        for process in self.processes.values() {
            if let Some(export) = process.exports.0.values().rfind(|export| export.token == token) {
                return Some((process, export));
            }
        }
        None
    }
}
