//! Points imports of a shared library's functions at ours.

use crate::elf::{self, Object};
use crate::hash::Map;
use crate::platform::memory::{self, ReadOnly};
use crate::platform::process;
use std::ffi::CString;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Which imports are meant. Each field is the start of a name.
#[derive(Clone, Copy)]
pub struct Imports {
    /// The file that has the functions.
    pub library: &'static str,
    pub importer: &'static str,
    /// The functions themselves.
    pub prefix: &'static str,
}

/// Anybody's imports of a shared CUDA runtime.
pub const OF_RUNTIME: Imports = Imports { library: "libcudart", importer: "", prefix: "cuda" };

/// A function of the library's.
struct Function {
    name: String,
    address: usize,
    /// How many objects export its name.
    definitions: usize,
}

impl Function {
    /// Whether the loader will bind an import of its name to it, and not to a preloaded library or a second runtime.
    fn is_loaders_choice(&self) -> bool {
        let name = CString::new(self.name.as_str()).unwrap_or_default();
        self.definitions == 1 || process::global(&name).is_some_and(|first| first.start == self.address)
    }
}

struct Wrapper<'a> {
    imports: Imports,
    /// Each with whether it is the loader's choice.
    functions: Vec<(Function, bool)>,
    stand_in: &'a mut dyn FnMut(&str, usize) -> Option<usize>,
    /// What each wrapped function is replaced with, by its address.
    replaced: Map<usize, usize>,
}

/// `stand_in` takes a function's name and address, and gives what to call instead. The caller holds `INSTALLING`.
pub fn wrap(imports: Imports, is_wanted: fn(&str) -> bool, stand_in: &mut dyn FnMut(&str, usize) -> Option<usize>) {
    let mut functions = Vec::new();
    elf::visit(|object| {
        if object.is_named(imports.library) {
            // SAFETY: the object is being visited.
            let exports = unsafe { object.tables() }.exports(imports.prefix);
            for export in exports.iter().filter(|export| is_wanted(export.name)) {
                let address = export.code.as_ptr() as usize;
                functions.push(Function { name: export.name.to_owned(), address, definitions: 0 });
            }
        }
    });
    if functions.is_empty() {
        return;
    }
    elf::visit(|object| {
        // SAFETY: the object is being visited.
        let tables = unsafe { object.tables() };
        for function in &mut functions {
            function.definitions += usize::from(tables.defines(&function.name));
        }
    });
    let mut wrapper = Wrapper { imports, functions: Vec::new(), stand_in, replaced: Map::default() };
    // The loader must not be asked for a symbol during a visit, which holds another of its locks.
    for function in functions {
        let is_chosen = function.is_loaders_choice();
        wrapper.functions.push((function, is_chosen));
    }
    elf::visit(|object| wrapper.wrap_imports(&object));
}

impl Wrapper<'_> {
    fn wrap_imports(&mut self, object: &Object) {
        // SAFETY: the object is being visited.
        let tables = unsafe { object.tables() };
        // Until the loader has sealed an object, another thread may be relocating it.
        let is_importer = object.is_named(self.imports.importer) && tables.needs(self.imports.library);
        if !is_importer || !object.sealed.is_empty() && memory::is_writable(object.sealed.start) {
            return;
        }
        for (name, place) in tables.imports(self.imports.prefix) {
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
        let is_unbound = object.has_code(bound);
        let mut namesakes = self.functions.iter().filter(|(function, _)| function.name == name);
        let (meant, _) =
            namesakes.find(|(function, is_chosen)| function.address == bound || is_unbound && *is_chosen)?;
        let real = meant.address;
        if let Some(ours) = self.replaced.get(&real) {
            return Some(*ours);
        }
        let ours = (self.stand_in)(name, real)?;
        self.replaced.insert(real, ours);
        Some(ours)
    }
}
