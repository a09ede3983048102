//! Finds the dispatch slot behind each of the driver's exports, and swaps it.
//!
//! The stubs' shape is undocumented, so each is verified, and nothing is written unless the essential ones all pass.

use crate::calls::Row;
use crate::elf::{self, Export, Object};
use crate::hooks;
use crate::platform::hook_code::{self, Handler};
use crate::platform::memory::{self, ReadOnly};
use crate::platform::{PAGE, stub_code};
use std::cmp::Reverse;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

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

/// The runtime asks this at every launch, and a failure would tell nothing that the launch's own does not.
const LEFT_ALONE: &str = "cuKernelGetName";

static LEFT_ALONE_AT: AtomicUsize = AtomicUsize::new(0);

/// The address of the export that has no hook, if this is its name.
pub fn left_alone(name: &str) -> Option<usize> {
    (name == LEFT_ALONE).then(|| LEFT_ALONE_AT.load(Relaxed))
}

/// These get the first hooks, which are the quickest.
const FREQUENT: [&str; hook_code::QUICK_HOOKS] = [
    "cuLaunchKernel",
    "cuLaunchKernel_ptsz",
    "cuLaunchKernelEx",
    "cuLaunchKernelEx_ptsz",
    "cuKernelGetFunction",
    "cuKernelGetAttribute",
];

/// Its addresses are valid for as long as its driver is loaded.
struct Stub {
    name: String,
    address: usize,
    flag: usize,
    constant: usize,
    slot: usize,
}

/// The stubs of the driver that was hooked last. They are leaked.
static HOOKED: AtomicPtr<Vec<Stub>> = AtomicPtr::new(std::ptr::null_mut());

fn hooked() -> &'static [Stub] {
    // SAFETY: the pointer is null or valid for ever.
    unsafe { HOOKED.load(Acquire).as_ref() }.map_or(&[], Vec::as_slice)
}

/// What a slot holds, if the address can be one of this object's slots.
fn slot_value(driver: &Object, slot: usize) -> Option<usize> {
    if !slot.is_multiple_of(size_of::<usize>()) || !driver.has_data(slot) || driver.sealed.contains(&slot) {
        return None;
    }
    // SAFETY: the address is aligned, and lies in the data of an object that is being visited.
    let value = unsafe { *(slot as *const usize) };
    (value >= PAGE).then_some(value)
}

fn read(driver: &Object, export: &Export) -> Option<Stub> {
    let shape = stub_code::read(export.code)?;
    let slot = shape.slots.into_iter().find(|slot| slot_value(driver, *slot).is_some())?;
    driver.has_data(shape.flag).then_some(Stub {
        name: export.name.to_owned(),
        address: export.code.as_ptr() as usize,
        flag: shape.flag,
        constant: shape.constant,
        slot,
    })
}

/// The loaded driver's exports, and those of them whose stub we understand.
#[derive(Default)]
pub struct Driver {
    pub exports: Vec<Export>,
    stubs: Vec<Stub>,
}

impl Driver {
    pub fn find() -> Driver {
        let mut best = Driver::default();
        elf::visit(|object| {
            if !object.is_named("libcuda.so") {
                return;
            }
            // SAFETY: a program does not unload the driver while it starts or uses CUDA.
            let mut found = Driver { exports: unsafe { object.tables() }.exports(""), stubs: Vec::new() };
            found.exports.retain(|export| export.name.starts_with("cu") && !export.name.starts_with("cudbg"));
            for export in &found.exports {
                found.stubs.extend(read(&object, export));
            }
            if found.stubs.len() >= best.stubs.len() {
                best = found;
            }
        });
        let flag = best.stub("cuInit").map(|stub| stub.flag);
        best.stubs.retain(|stub| Some(stub.flag) == flag);
        best
    }

    fn stub(&self, name: &str) -> Option<&Stub> {
        self.stubs.iter().find(|stub| stub.name == name)
    }

    pub fn stub_count(&self) -> usize {
        self.stubs.len()
    }

    pub fn is_understood(&self) -> bool {
        ESSENTIAL.iter().all(|name| self.stub(name).is_some())
    }

    /// Swaps every slot. The hooks must be off until the agent is ready for calls.
    pub fn hook(mut self, handler: fn(&'static Row) -> Handler) {
        LEFT_ALONE_AT.store(self.stub(LEFT_ALONE).map_or(0, |stub| stub.address), Relaxed);
        self.stubs.retain(|stub| stub.name != LEFT_ALONE);
        // Two names for one function share a slot, which must be swapped only once.
        self.stubs.sort_by_key(|stub| (stub.slot, Reverse(stub.name.clone())));
        let mut swapped: Vec<&Stub> = self.stubs.iter().collect();
        swapped.dedup_by_key(|stub| stub.slot);
        swapped.sort_by_key(|stub| !FREQUENT.contains(&stub.name.as_str()));
        let is_reloaded = !hooked().is_empty();
        for stub in swapped {
            let known = if is_reloaded { hooks::find(&stub.name) } else { None };
            let Some(hook) = known.or_else(|| hooks::take(&stub.name)) else { continue };
            // SAFETY: `read` found the slot aligned and writable, it holds the export's real function,
            // and other threads only ever load it.
            unsafe {
                let slot = AtomicUsize::from_ptr(stub.slot as *mut usize);
                if let Some(thunk) = hooks::arm(hook, stub.address, slot.load(Relaxed), handler(hooks::row(hook))) {
                    slot.store(thunk, Release);
                }
            }
        }
        HOOKED.store(Box::leak(Box::new(self.stubs)), Release);
    }
}

/// False before the hooks are in, and once the driver that had them has been unloaded.
pub fn are_hooked() -> bool {
    let Some(stub) = hooked().iter().find(|stub| stub.name == "cuInit") else { return false };
    let mut found = false;
    elf::visit(|object| found |= slot_value(&object, stub.slot).is_some_and(hook_code::contains));
    found
}

/// # Safety
/// The hooked driver is still loaded.
pub unsafe fn is_shut_down() -> bool {
    let Some(stub) = hooked().first() else { return false };
    // SAFETY: the flag lies in that driver's data.
    unsafe { (stub.flag as *const u32).read_volatile() == stub_code::SHUT_DOWN }
}

/// Changes the constant that each stub compares with, so that it calls its slot even after shutdown.
///
/// # Safety
/// The hooked driver is still loaded, and the hooks now give the answer that its stubs would have given.
pub unsafe fn keep_open() {
    let places: Vec<usize> = hooked().iter().map(|stub| stub.constant).collect();
    let Some(first) = places.iter().min() else { return };
    let Some(last) = places.iter().max() else { return };
    // SAFETY: the places are in the driver's code, and one byte changes atomically under running code.
    unsafe {
        memory::while_writable(*first..*last + 1, ReadOnly::Code, || {
            for place in &places {
                AtomicU8::from_ptr(*place as *mut u8).store(1, Relaxed);
            }
        });
    }
}
