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
use std::os::unix::fs::FileExt;

const PAGE: u64 = 4096;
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
        let mappings = procfs::mappings(pid);
        let program = std::fs::read_link(procfs::path(pid, "exe")).unwrap_or_default();
        for start in &mappings {
            let is_permanent = is_c_library(start) || start.is_named("libm.so") || start.path == program;
            if start.offset != 0 || !is_permanent {
                continue;
            }
            // A library that an upgrade has replaced can still be read through its mapping, by root.
            let mapped = procfs::path(pid, &format!("map_files/{:x}-{:x}", start.range.start, start.range.end));
            let file = File::open(under_root(Some(&procfs::path(pid, "root")), &start.path)).or(File::open(mapped));
            if let Ok(file) = file {
                target.read_object(file, start, &mappings);
            }
        }
        Ok(target)
    }

    fn read_object(&mut self, file: File, start: &Mapping, mappings: &[Mapping]) -> Option<()> {
        let cache = ReadCache::new(file);
        let object = object::File::parse(&cache).ok()?;
        if object.architecture() != object::Architecture::X86_64 {
            return None;
        }
        let bias = start.range.start.checked_sub(object.segments().next()?.address() & !(PAGE - 1))?;
        let is_code = |address: u64| {
            mappings
                .iter()
                .any(|mapping| mapping.executable && mapping.path == start.path && mapping.range.contains(&address))
        };
        let mut segments = Vec::new();
        for segment in object.segments() {
            segments.push(bias + segment.address()..bias + segment.address() + segment.size());
        }
        for segment in &segments {
            let end = segment.end.next_multiple_of(16);
            let padding = end..end.next_multiple_of(PAGE);
            if is_code(end) && segments.iter().all(|other| other.end <= padding.start || other.start >= padding.end) {
                self.padding.push(padding);
            }
        }
        for symbol in object.dynamic_symbols() {
            let name = symbol.name().unwrap_or_default();
            let address = bias + symbol.address();
            if !WANTED.contains(&name) || !symbol.is_definition() || !is_code(address) {
                continue;
            }
            if is_c_library(start) {
                self.functions.insert(name.to_owned(), address..address + symbol.size());
            } else if name == "malloc" {
                self.own_allocator = Some(start.path.clone());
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

    /// Reads up to `count` words, and stops where the memory ends.
    pub fn words(&self, address: u64, count: u64) -> Vec<u64> {
        let mut raw = vec![0; count as usize * size_of::<u64>()];
        let read = self.memory.read_at(&mut raw, address).unwrap_or(0);
        raw[..read].as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
    }

    /// Whether code in this mapping may run while the loader's or an allocator's lock is held.
    pub fn may_hold_locks(&self, mapping: &Mapping) -> bool {
        is_c_library(mapping)
            || LOCKING.iter().any(|prefix| mapping.is_named(prefix))
            || self.own_allocator.as_ref() == Some(&mapping.path)
    }
}
