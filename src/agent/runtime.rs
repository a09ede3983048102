//! Points imports of a shared runtime's functions at ours.

use crate::elf::{self, Object};
use crate::hash::Map;
use crate::platform::memory::{self, ReadOnly};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

const LIBRARY: &str = "libcudart";

struct Wrapper<'a> {
    runtimes: usize,
    exports: Vec<(String, usize)>,
    stand_in: &'a mut dyn FnMut(&str, usize) -> Option<usize>,
    /// What each wrapped function is replaced with, by its address.
    replaced: Map<usize, usize>,
}

/// `stand_in` takes a function's name and address, and gives what to call instead. The caller holds `INSTALLING`.
pub fn wrap(is_wanted: fn(&str) -> bool, stand_in: &mut dyn FnMut(&str, usize) -> Option<usize>) {
    let mut wrapper = Wrapper { runtimes: 0, exports: Vec::new(), stand_in, replaced: Map::default() };
    elf::visit(|object| {
        if object.is_named(LIBRARY) {
            wrapper.runtimes += 1;
            // SAFETY: the object is being visited.
            for export in unsafe { object.tables() }.exports().iter().filter(|export| is_wanted(export.name)) {
                wrapper.exports.push((export.name.to_owned(), export.code.as_ptr() as usize));
            }
        }
    });
    if wrapper.runtimes > 0 {
        elf::visit(|object| wrapper.wrap_imports(&object));
    }
}

impl Wrapper<'_> {
    fn wrap_imports(&mut self, object: &Object) {
        // SAFETY: the object is being visited.
        let tables = unsafe { object.tables() };
        // Until the loader has sealed an object, another thread may be relocating it.
        if !tables.needs(LIBRARY) || !object.sealed.is_empty() && memory::is_writable(object.sealed.start) {
            return;
        }
        for (name, place) in tables.imports("cuda") {
            if !object.has_data(place) {
                continue;
            }
            // SAFETY: a relocation's place is an aligned word in the object's data.
            let cell = unsafe { AtomicUsize::from_ptr(place as *mut usize) };
            let Some(ours) = self.replacement(object, name, cell.load(Acquire)) else { continue };
            if object.sealed.contains(&place) {
                // SAFETY: the loader has made that data read-only.
                unsafe { memory::while_writable(place..place + 1, ReadOnly::Data, || cell.store(ours, Release)) };
            } else {
                cell.store(ours, Release);
            }
        }
    }

    /// For an import that now holds `bound`, if it is known which function that means.
    fn replacement(&mut self, object: &Object, name: &str, bound: usize) -> Option<usize> {
        // An import that has not been bound yet still points into its own object.
        let takes_any = object.has_code(bound) && self.runtimes == 1;
        let (_, real) = self.exports.iter().find(|(own, real)| own == name && (takes_any || *real == bound))?;
        if let Some(ours) = self.replaced.get(real) {
            return Some(*ours);
        }
        let ours = (self.stand_in)(name, *real)?;
        self.replaced.insert(*real, ours);
        Some(ours)
    }
}
