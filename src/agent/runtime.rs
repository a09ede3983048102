//! Points every import of a shared runtime's functions at a hook.

use crate::calls::RUNTIME_WITHOUT_STATUS;
use crate::elf::{self, Export, Object};
use crate::hash::Map;
use crate::hooks;
use crate::platform::hook_code::Handler;
use crate::platform::memory::{self, ReadOnly};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

const LIBRARY: &str = "libcudart";

struct Wrapper {
    handler: Handler,
    runtimes: usize,
    exports: Vec<Export>,
    /// Each wrapped function's hook, by its address.
    thunks: Map<usize, usize>,
}

pub fn wrap(handler: Handler) {
    let mut wrapper = Wrapper { handler, runtimes: 0, exports: Vec::new(), thunks: Map::default() };
    elf::visit(|object| {
        if object.is_named(LIBRARY) {
            wrapper.runtimes += 1;
            // SAFETY: the process is exiting, and nothing is unloaded any more.
            wrapper.exports.extend(unsafe { object.tables() }.exports());
        }
    });
    if wrapper.runtimes > 0 {
        elf::visit(|object| wrapper.wrap_imports(&object));
    }
}

impl Wrapper {
    fn wrap_imports(&mut self, object: &Object) {
        // SAFETY: the object is being visited.
        let tables = unsafe { object.tables() };
        if !tables.needs(LIBRARY) {
            return;
        }
        for (name, place) in tables.imports("cuda") {
            if RUNTIME_WITHOUT_STATUS.contains(&name) || !object.has_data(place) {
                continue;
            }
            // SAFETY: a relocation's place is an aligned word in the object's data.
            let cell = unsafe { AtomicUsize::from_ptr(place as *mut usize) };
            let Some(thunk) = self.thunk(object, name, cell.load(Acquire)) else { continue };
            if object.sealed.contains(&place) {
                // SAFETY: the loader has made that data read-only.
                unsafe { memory::while_writable(place..place + 1, ReadOnly::Data, || cell.store(thunk, Release)) };
            } else {
                cell.store(thunk, Release);
            }
        }
    }

    /// The hook for an import that now holds `bound`, if it is known which function that means.
    fn thunk(&mut self, object: &Object, name: &str, bound: usize) -> Option<usize> {
        // An import that has not been bound yet still points into its own object.
        let takes_any = object.has_code(bound) && self.runtimes == 1;
        let fits = |export: &&Export| export.name == name && (takes_any || export.code.as_ptr() as usize == bound);
        let real = self.exports.iter().find(fits)?.code.as_ptr() as usize;
        if let Some(thunk) = self.thunks.get(&real) {
            return Some(*thunk);
        }
        // SAFETY: `real` is the export of that name.
        let thunk = unsafe { hooks::arm(hooks::take(name)?, real, real, self.handler) }?;
        self.thunks.insert(real, thunk);
        Some(thunk)
    }
}
