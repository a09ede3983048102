//! Finds the pointers among a kernel's arguments. The driver tells each argument's place and size, and no type.

use super::habits::{Habits, Pointer};
use super::memory::{Memory, Sort};
use crate::hash::{Map, mix};
use crate::own_calls::{FUNCTION_NAME, FUNCTION_PARAMETER, KERNEL_NAME, KERNEL_PARAMETER, out};
use crate::wire::Naming;
use std::ffi::{CStr, c_char};

const WORD: usize = size_of::<u64>();
/// The driver takes no more bytes of arguments than this.
const MOST_BYTES: usize = 32 << 10;
const LONGEST_NAME: usize = 4096;
/// One argument with more pointers than this is a table, as that of a `foreach` kernel is.
const MOST_IN_STRUCTURE: usize = 8;
/// Past this many kernels, all are learnt afresh.
const MOST_KERNELS: usize = 1 << 16;

// The keys in a launch's `extra` list, which ends with 0.
const EXTRA_BUFFER: u64 = 1;
const EXTRA_SIZE: u64 = 2;

pub struct Kernel {
    pub name: Vec<u8>,
    /// Whether readers have been told its name.
    pub is_named: bool,
    /// Each argument's offset and size.
    parameters: Vec<(usize, usize)>,
    /// The offsets of words inside arguments that have held a number or a free block. They may be padding.
    doubted: Vec<bool>,
    pub habits: Habits,
    /// `Session::epoch` when the driver was last asked. After an unload, the handle may be another kernel's.
    epoch: u64,
}

/// Where a launch has its arguments: as a list of pointers to them, or packed in a buffer that `extra` names.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub list: u64,
    pub extra: u64,
}

/// What a launch's arguments hold.
#[derive(Clone, Default)]
pub struct Found {
    pub pointers: Vec<Pointer>,
    /// The hash of all that is no pointer.
    pub scalars: u64,
    pub names_host_memory: bool,
}

#[derive(Default)]
pub struct Kernels(Map<u64, Kernel>);

/// Returns the name, and whether the handle is a library's kernel rather than a module's function.
///
/// # Safety
/// The program launches this handle.
unsafe fn name_of(handle: u64) -> (Vec<u8>, bool) {
    let mut name: *const c_char = std::ptr::null();
    // SAFETY: both take the place for a C string, and refuse the other sort of handle.
    unsafe {
        let is_kernel = KERNEL_NAME.call([out(&mut name), handle]) == 0;
        if !is_kernel && FUNCTION_NAME.call([out(&mut name), handle]) != 0 || name.is_null() {
            return (Vec::new(), is_kernel);
        }
        let bytes = CStr::from_ptr(name).to_bytes();
        (bytes[..bytes.len().min(LONGEST_NAME)].to_vec(), is_kernel)
    }
}

impl Kernels {
    /// # Safety
    /// The program launches this handle.
    pub unsafe fn learn(&mut self, handle: u64, epoch: u64) -> &mut Kernel {
        if self.0.len() >= MOST_KERNELS {
            self.0.clear();
        }
        let kernel = self.0.entry(handle).or_insert_with(|| Kernel::new(Vec::new()));
        if kernel.epoch == epoch {
            return kernel;
        }
        // SAFETY: as the caller promises.
        let (name, is_kernel) = unsafe { name_of(handle) };
        if name != kernel.name || name.is_empty() {
            *kernel = Kernel::new(name);
        }
        kernel.epoch = epoch;
        kernel.parameters.clear();
        let ask = if is_kernel { &KERNEL_PARAMETER } else { &FUNCTION_PARAMETER };
        let mut offset = 0usize;
        let mut size = 0usize;
        // SAFETY: it takes an index and two places, and fails past the last argument.
        while unsafe { ask.call([handle, kernel.parameters.len() as u64, out(&mut offset), out(&mut size)]) } == 0
            && offset + size <= MOST_BYTES
        {
            kernel.parameters.push((offset, size));
        }
        kernel.doubted.resize(kernel.parameters.last().map_or(0, |(offset, size)| offset + size) / WORD + 1, false);
        kernel
    }

    pub fn get(&mut self, handle: u64) -> Option<&mut Kernel> {
        self.0.get_mut(&handle)
    }
}

/// The packed buffer that a launch's `extra` list names.
///
/// # Safety
/// `extra` is null or such a list.
unsafe fn packed<'a>(mut extra: *const u64) -> &'a [u8] {
    let mut buffer = std::ptr::null();
    let mut size = 0;
    // SAFETY: as the caller promises.
    unsafe {
        while !extra.is_null() && *extra != 0 {
            match *extra {
                EXTRA_BUFFER => buffer = *extra.add(1) as *const u8,
                EXTRA_SIZE => size = (*extra.add(1) as *const usize).as_ref().copied().unwrap_or(0),
                _ => {}
            }
            extra = extra.add(2);
        }
        if buffer.is_null() { &[] } else { std::slice::from_raw_parts(buffer, size) }
    }
}

impl Kernel {
    fn new(name: Vec<u8>) -> Kernel {
        Kernel {
            name,
            is_named: false,
            parameters: Vec::new(),
            doubted: Vec::new(),
            habits: Habits::default(),
            epoch: 0,
        }
    }

    /// # Safety
    /// The arguments are those of a launch of this kernel, which the driver reads too.
    pub unsafe fn read(&mut self, arguments: Arguments, memory: &mut Memory) -> Found {
        let mut found = Found::default();
        // SAFETY: as the caller promises.
        let buffer = if arguments.list == 0 { unsafe { packed(arguments.extra as *const u64) } } else { &[] };
        for index in 0..self.parameters.len() {
            let (offset, size) = self.parameters[index];
            let bytes = if arguments.list == 0 {
                buffer.get(offset..offset + size).unwrap_or_default()
            } else {
                // SAFETY: the list has a pointer to each argument, which has the size that the driver has told.
                unsafe {
                    let argument = *(arguments.list as *const *const u8).add(index);
                    if argument.is_null() { &[] } else { std::slice::from_raw_parts(argument, size) }
                }
            };
            self.read_argument(offset, bytes, memory, &mut found);
        }
        found
    }

    fn read_argument(&mut self, offset: usize, bytes: &[u8], memory: &mut Memory, found: &mut Found) {
        let (words, rest) = if offset.is_multiple_of(WORD) { bytes.as_chunks::<WORD>() } else { (&[][..], bytes) };
        found.scalars = rest.iter().fold(found.scalars, |hash, byte| mix(hash, u64::from(*byte)));
        let earlier = found.pointers.len();
        for (slot, word) in (offset / WORD..).zip(words) {
            let address = u64::from_ne_bytes(*word);
            let range = memory.pointed_to(address);
            let Some(doubted) = self.doubted.get_mut(slot) else { break };
            if range.is_none_or(|range| range.sort != Sort::Device) {
                found.scalars = mix(found.scalars, address);
                if let Some(pinned) = range.filter(|_| !*doubted) {
                    memory.allocations.set_sort(pinned.start, Sort::PinnedAndShared);
                    found.names_host_memory = true;
                }
                *doubted |= address != 0 && range.is_none();
                continue;
            }
            *doubted |= bytes.len() != WORD && memory.is_free_block(address);
            let naming = match bytes.len() {
                WORD => Naming::Whole,
                _ if *doubted => Naming::Doubtful,
                _ => Naming::Embedded,
            };
            found.pointers.push(Pointer { address, slot: slot as u32, naming });
        }
        if found.pointers.len() - earlier > MOST_IN_STRUCTURE {
            // It stays a table when a later launch has only a few entries in it.
            for doubted in self.doubted.iter_mut().skip(offset / WORD).take(words.len()) {
                *doubted = true;
            }
            for pointer in &mut found.pointers[earlier..] {
                pointer.naming = Naming::Doubtful;
            }
        }
    }
}
