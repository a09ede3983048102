//! Finds the dispatch slot behind each of the driver's exports, and swaps it.
//!
//! An export is `cmpl $0x321cba00, flag; je deinitialised; ...; call or jmp *slot`. That is
//! undocumented, so each stub is verified, and nothing is written unless the essential ones all pass.

use crate::elf::{self, Object};
use crate::hooks;
use crate::session::Session;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The flag has this value once the driver has shut down.
pub const SHUT_DOWN: u32 = 0x321c_ba00;
/// Without these we could not follow a stack or a reference, and would tell lies.
const ESSENTIAL: [&str; 9] = [
    "cuInit",
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuCtxCreate_v2",
    "cuCtxDestroy_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease",
];

pub struct Stub {
    pub name: &'static str,
    pub flag: usize,
    /// Where the compared constant is in the code.
    pub constant: usize,
    pub slot: usize,
}

pub static HOOKED: OnceLock<Vec<Stub>> = OnceLock::new();

/// The address that the 32-bit displacement at `at` means, in an instruction that ends at `end`.
fn target(code: &[u8], at: usize, end: usize) -> Option<usize> {
    let displacement = i32::from_le_bytes(code.get(at..at + 4)?.try_into().ok()?);
    Some((code.as_ptr() as usize + end).wrapping_add_signed(displacement as isize))
}

fn read(driver: &Object, name: &'static str, code: &[u8]) -> Option<Stub> {
    let code = code.get(..code.len().min(400))?;
    let compare = code
        .windows(10)
        .position(|bytes| bytes.starts_with(&[0x81, 0x3d]) && bytes.ends_with(&SHUT_DOWN.to_le_bytes()))?;
    let flag = target(code, compare + 2, compare + 10).filter(|flag| driver.has_data(*flag))?;
    let is_slot = |slot: &usize| {
        // SAFETY: the address is aligned and lies in the driver's data.
        slot.is_multiple_of(8)
            && driver.has_data(*slot)
            && !driver.sealed.contains(slot)
            && unsafe { *(*slot as *const usize) } >= crate::sys::PAGE
    };
    let calls = (compare + 10..code.len()).filter(|at| matches!(code.get(*at..at + 2), Some([0xff, 0x15 | 0x25])));
    let slot = calls.filter_map(|at| target(code, at + 2, at + 6)).find(is_slot)?;
    Some(Stub { name, flag, constant: code.as_ptr() as usize + compare + 6, slot })
}

/// The loaded driver's exports, and those of them whose stub we understand.
pub fn survey() -> (Vec<(&'static str, &'static [u8])>, Vec<Stub>) {
    let mut best = (Vec::new(), Vec::new());
    elf::visit(|object| {
        if object.file_name().starts_with(b"libcuda.so") {
            let mut exports = object.exports();
            exports.retain(|(name, _)| name.starts_with("cu") && !name.starts_with("cudbg"));
            let stubs: Vec<Stub> = exports.iter().filter_map(|(name, code)| read(&object, name, code)).collect();
            if stubs.len() >= best.1.len() {
                best = (exports, stubs);
            }
        }
    });
    best
}

/// Returns whether the hooks are in place.
pub fn install(session: &Session) -> bool {
    let (exports, mut stubs) = survey();
    let flag = stubs.iter().find(|stub| stub.name == "cuInit").map(|stub| stub.flag);
    stubs.retain(|stub| Some(stub.flag) == flag);
    let understood = ESSENTIAL.iter().all(|name| stubs.iter().any(|stub| stub.name == *name));
    session.region.header.exports.store(exports.len() as u64, Ordering::Relaxed);
    session.region.header.slots.store(stubs.len() as u64, Ordering::Relaxed);
    if !understood {
        return false;
    }
    // Two names for one function share a slot, which must be swapped only once.
    stubs.sort_by_key(|stub| (stub.slot, std::cmp::Reverse(stub.name)));
    let slots = stubs.chunk_by(|a, b| a.slot == b.slot).filter_map(<[Stub]>::first);
    // SAFETY: `read` found each slot aligned and writable, and other threads only ever load it.
    let slots = slots.map(|stub| (stub.name, unsafe { AtomicUsize::from_ptr(stub.slot as *mut usize) }));
    let swaps: Vec<_> =
        slots.filter_map(|(name, slot)| Some((slot, hooks::add(name, slot.load(Ordering::Relaxed))?))).collect();
    crate::driver::find();
    for (slot, thunk) in swaps {
        slot.store(thunk, Ordering::Release);
    }
    HOOKED.set(stubs).is_ok()
}
