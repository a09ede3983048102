//! What has to be known about a process's code before one of its threads is borrowed.

use crate::blame::under_root;
use crate::capture::procfs::{self, Mapping};
use crate::event::Pid;
use anyhow::{Context, Result};
use object::read::ReadCache;
use object::{Object, ObjectSegment, ObjectSymbol};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;

const WANTED: [&str; 8] = [
    "__errno_location",
    "pthread_create",
    "pthread_self",
    "pthread_detach",
    "dlopen",
    "dlsym",
    "dl_iterate_phdr",
    "malloc",
];
const C_LIBRARY: [&str; 5] = ["libc.so", "libc-", "libpthread", "libdl", "ld-"];
/// Code that may hold the loader's or an allocator's locks, besides the C library itself.
const LOCKING: [&str; 8] =
    ["libgcc_s", "libunwind", "libjemalloc", "libtcmalloc", "libmimalloc", "libtbbmalloc", "libasan", "[vdso]"];

pub struct Target {
    pub pid: Pid,
    pub memory: File,
    functions: HashMap<String, Range<u64>>,
    /// The unused ends of code pages, in objects that are never unloaded.
    pub padding: Vec<Range<u64>>,
    own_allocator: Option<std::path::PathBuf>,
}

pub fn is_c_library(mapping: &Mapping) -> bool {
    C_LIBRARY.iter().any(|prefix| mapping.is_named(prefix))
}

impl Target {
    pub fn inspect(pid: Pid) -> Result<Target> {
        let memory = File::options()
            .read(true)
            .write(true)
            .open(procfs::path(pid, "mem"))
            .map_err(|_| anyhow::anyhow!(super::refusal::denied()))?;
        let mut target = Target { pid, memory, functions: HashMap::new(), padding: Vec::new(), own_allocator: None };
        let (mappings, program) =
            (procfs::mappings(pid), std::fs::read_link(procfs::path(pid, "exe")).unwrap_or_default());
        let permanent = |mapping: &&Mapping| {
            mapping.offset == 0 && (is_c_library(mapping) || mapping.is_named("libm.so") || mapping.path == program)
        };
        for start in mappings.iter().filter(permanent) {
            // A library that an upgrade has replaced can still be read through its mapping, by root.
            let named = under_root(Some(&procfs::path(pid, "root")), &start.path);
            let file = File::open(named).or_else(|_| {
                File::open(procfs::path(pid, &format!("map_files/{:x}-{:x}", start.range.start, start.range.end)))
            });
            if let Ok(file) = file {
                target.read_object(file, start, &mappings);
            }
        }
        Ok(target)
    }

    fn read_object(&mut self, file: File, start: &Mapping, mappings: &[Mapping]) -> Option<()> {
        let cache = ReadCache::new(file);
        let object =
            object::File::parse(&cache).ok().filter(|object| object.architecture() == object::Architecture::X86_64)?;
        let bias = start.range.start.checked_sub(object.segments().next()?.address() & !0xfff)?;
        let is_code = |address: &u64| {
            mappings
                .iter()
                .any(|mapping| mapping.executable && mapping.path == start.path && mapping.range.contains(address))
        };
        let segments: Vec<Range<u64>> = object
            .segments()
            .map(|segment| bias + segment.address()..bias + segment.address() + segment.size())
            .collect();
        for end in segments.iter().map(|segment| segment.end.next_multiple_of(16)).filter(is_code) {
            let padding = end..end.next_multiple_of(4096);
            if segments.iter().all(|segment| segment.end <= padding.start || segment.start >= padding.end) {
                self.padding.push(padding);
            }
        }
        for symbol in
            object.dynamic_symbols().filter(|symbol| symbol.is_definition() && is_code(&(bias + symbol.address())))
        {
            match symbol.name().ok().filter(|name| WANTED.contains(name)) {
                Some(name) if is_c_library(start) => drop(
                    self.functions
                        .insert(name.to_owned(), bias + symbol.address()..bias + symbol.address() + symbol.size()),
                ),
                Some("malloc") => self.own_allocator = Some(start.path.clone()),
                _ => {}
            }
        }
        Some(())
    }

    pub fn function(&self, name: &str) -> Result<Range<u64>> {
        let missing = || {
            format!(
                "`{name}` was not found in it: it is no x86-64 glibc program with threads, or its C library has been upgraded since it started. Attach as root, or start it with `ctxtop run`"
            )
        };
        self.functions.get(name).cloned().with_context(missing)
    }

    /// Whether code in this mapping may run while the loader's or an allocator's lock is held.
    pub fn may_hold_locks(&self, mapping: &Mapping) -> bool {
        is_c_library(mapping)
            || LOCKING.iter().any(|prefix| mapping.is_named(prefix))
            || self.own_allocator.as_ref() == Some(&mapping.path)
    }
}
