//! A native stack from a copy of a thread's registers and stack, by the tables that its process has loaded.

use super::memory::Remote;
use crate::capture::procfs::Mapping;
use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EhFrameOffset, LittleEndian, Register, RegisterRule, UnwindContext,
    UnwindSection,
};
use object::elf::{FileHeader64, PT_GNU_EH_FRAME, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use std::collections::HashMap;

const MOST_FRAMES: usize = 128;
const PAGE: u64 = 4096;
const LONGEST_ENTRY: u32 = 1 << 20;
/// No index or table of frames is larger.
const LARGEST: u64 = 1 << 28;
/// Registers are numbered as in DWARF.
pub const STACK_POINTER: usize = 7;
pub const ADDRESS: usize = 16;

pub type Registers = [u64; ADDRESS + 1];

/// A thread as it was when it was stopped.
pub struct Stopped {
    pub registers: Registers,
    /// The copy starts at the stack pointer and goes upwards.
    pub stack: Vec<u64>,
}

pub struct Frame<'a> {
    pub mapping: &'a Mapping,
    /// The address lies within the instruction that is running or calling.
    pub address: u64,
    /// The position is that address within its object's file.
    pub position: u32,
    /// Where its function starts, if the tables have it.
    pub function: Option<u64>,
}

struct Object {
    bias: u64,
    /// This is a copy of `.eh_frame_hdr`, which finds the entry for an address.
    index: Vec<u8>,
    index_address: u64,
}

/// How to get from one frame to its caller's.
#[derive(Clone)]
struct Rule {
    function: u64,
    /// The register and the offset that give the caller's stack pointer.
    base: (usize, i64),
    /// The registers that lie at offsets from there.
    saved: Vec<(usize, i64)>,
}

#[derive(Default)]
pub struct Unwinder {
    /// The key is an object's first address.
    objects: HashMap<u64, Option<Object>>,
    rules: HashMap<u64, Option<Rule>>,
}

fn read_object(memory: &Remote, start: u64) -> Option<Object> {
    let page = memory.bytes(start, PAGE as usize);
    let endian = object::LittleEndian;
    let segments = FileHeader64::parse(&*page).ok()?.program_headers(endian, &*page).ok()?;
    let find = |kind| segments.iter().find(|segment| segment.p_type(endian) == kind);
    let bias = start.checked_sub(find(PT_LOAD)?.p_vaddr(endian) & !(PAGE - 1))?;
    let index = find(PT_GNU_EH_FRAME)?;
    let index_address = bias.wrapping_add(index.p_vaddr(endian));
    Some(Object {
        bias,
        index: memory.bytes(index_address, index.p_memsz(endian).min(LARGEST) as usize),
        index_address,
    })
}

/// Reads one entry of the table of frames, which starts with its length.
fn read_entry(memory: &Remote, address: u64) -> Option<Vec<u8>> {
    let length = u32::from_ne_bytes(*memory.bytes(address, 4).first_chunk()?);
    Some(memory.bytes(address, 4 + length.min(LONGEST_ENTRY) as usize))
}

fn read_rule(memory: &Remote, object: &Object, address: u64) -> Option<Rule> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(object.index_address);
    let index = EhFrameHdr::new(&object.index, LittleEndian).parse(&bases, 8).ok()?;
    let place = index.table()?.lookup(address, &bases).ok()?.direct().ok()?;
    // A table has tens of megabytes, of which only this entry and the common one that it points back to are read.
    let entry = read_entry(memory, place)?;
    let distance = u32::from_ne_bytes(*entry.get(4..)?.first_chunk()?).checked_sub(4)? as usize;
    if distance as u64 >= LARGEST {
        return None;
    }
    let start = place.checked_sub(distance as u64)?;
    let common = read_entry(memory, start)?;
    let mut bytes = vec![0; distance + entry.len()];
    bytes.get_mut(..common.len())?.copy_from_slice(&common);
    bytes[distance..].copy_from_slice(&entry);
    let table = EhFrame::new(&bytes, LittleEndian);
    let bases = bases.set_eh_frame(start);
    let function = table.fde_from_offset(&bases, EhFrameOffset(distance), EhFrame::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = function.unwind_info_for_address(&table, &bases, &mut context, address).ok()?;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let mut saved = Vec::new();
    for (Register(number), rule) in row.registers() {
        if let RegisterRule::Offset(offset) = rule {
            saved.push((usize::from(*number), *offset));
        }
    }
    Some(Rule { function: function.initial_address(), base: (register.0.into(), offset), saved })
}

impl Stopped {
    /// Restores the caller's registers. Returns None for the outermost frame, or where the copy ends.
    fn caller(&self, registers: &Registers, rule: &Rule) -> Option<Registers> {
        let base = registers.get(rule.base.0)?.wrapping_add_signed(rule.base.1);
        let mut caller = *registers;
        caller[STACK_POINTER] = base;
        caller[ADDRESS] = 0;
        for &(number, offset) in &rule.saved {
            // A function that is about to return has already taken back what lies below the stack pointer.
            if let Some(distance) = base.wrapping_add_signed(offset).checked_sub(self.registers[STACK_POINTER])
                && let Some(register) = caller.get_mut(number)
            {
                *register = *self.stack.get(distance as usize / size_of::<u64>())?;
            }
        }
        (caller[ADDRESS] != 0 && base > registers[STACK_POINTER]).then_some(caller)
    }
}

impl Unwinder {
    /// Lists a thread's frames, innermost first, as far as they can be followed.
    pub fn frames<'a>(&mut self, memory: &Remote, mappings: &'a [Mapping], thread: &Stopped) -> Vec<Frame<'a>> {
        let mut frames = Vec::new();
        let mut next = Some(thread.registers);
        while let Some(registers) = next
            && frames.len() < MOST_FRAMES
        {
            let address = registers[ADDRESS] - u64::from(!frames.is_empty());
            let Some(at) = mappings.iter().position(|it| it.executable && it.range.contains(&address)) else { break };
            let mapping = &mappings[at];
            let Some(start) = mappings[..=at].iter().rfind(|it| it.offset == 0 && it.path == mapping.path) else {
                break;
            };
            let object = self.objects.entry(start.range.start).or_insert_with_key(|start| read_object(memory, *start));
            let Some(object) = object else { break };
            let rule = self.rules.entry(address).or_insert_with(|| read_rule(memory, object, address));
            let position = address.wrapping_sub(object.bias) as u32;
            frames.push(Frame { mapping, address, position, function: rule.as_ref().map(|rule| rule.function) });
            next = rule.as_ref().and_then(|rule| thread.caller(&registers, rule));
        }
        frames
    }
}
