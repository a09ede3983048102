//! What a shared object's file says about the libraries that it needs.

use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
use object::read::elf::{Dyn, FileHeader};
use object::{Endianness, Object, ObjectSymbol, ObjectSymbolTable, ReadCache, RelocationTarget};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

#[derive(Clone, Default)]
pub struct Dynamic {
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub run_path: Vec<String>,
    /// That is a `DT_RUNPATH`, which the loader searches after `LD_LIBRARY_PATH`. A `DT_RPATH` comes before.
    pub is_searched_late: bool,
}

/// The watched process chose the path, and opening a pipe or a device could block for ever.
fn open(path: &Path) -> Option<ReadCache<File>> {
    if !path.is_file() {
        return None;
    }
    File::open(path).ok().map(ReadCache::new)
}

pub fn dynamic(path: &Path) -> Option<Dynamic> {
    let file = open(path)?;
    let header = object::elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, &file).ok()?;
    let (entries, link) = sections.dynamic(endian, &file).ok()??;
    let strings = sections.strings(endian, &file, link).ok()?;
    let mut found = Dynamic::default();
    for entry in entries {
        let text = || entry.string(endian, strings).ok().map(|text| String::from_utf8_lossy(text).into_owned());
        found.is_searched_late |= entry.d_tag(endian) == DT_RUNPATH;
        match entry.d_tag(endian) {
            DT_SONAME => found.soname = text(),
            DT_NEEDED => found.needed.extend(text()),
            DT_RPATH | DT_RUNPATH => found.run_path.extend(text().unwrap_or_default().split(':').map(str::to_owned)),
            _ => {}
        }
    }
    Some(found)
}

fn defined(path: &Path) -> Option<BTreeSet<String>> {
    let file = open(path)?;
    let object = object::File::parse(&file).ok()?;
    let symbols = object.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
    Some(symbols.filter_map(|symbol| symbol.name().ok().map(str::to_owned)).collect())
}

/// A symbol that `asker` needs, which `own` has and `got` lacks. It is the first that the loader would look for.
pub fn lacking_symbol(asker: &Path, own: &Path, got: &Path) -> Option<String> {
    let only_own = &defined(own)? - &defined(got)?;
    let file = open(asker)?;
    if only_own.is_empty() {
        return None;
    }
    let object = object::File::parse(&file).ok()?;
    let table = object.dynamic_symbol_table()?;
    object.dynamic_relocations()?.find_map(|(_, relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let symbol = table.symbol_by_index(index).ok().filter(|symbol| symbol.is_undefined() && !symbol.is_weak())?;
        only_own.get(symbol.name().ok()?).cloned()
    })
}
