//! The library that `--libraries` names in `LD_AUDIT`. It tells ctxtop what the loader looks for and loads.
//!
//! It has no C library, which the loader would load a second time for it, and keeps no descriptor open.
#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#![cfg_attr(standalone, no_std)]
#![allow(unsafe_code)]

#[path = "../event/audit.rs"]
mod audit;
mod loaded;
#[path = "../event/nvidia.rs"]
mod nvidia;
mod platform;
mod startup;

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use loaded::Object;

/// `LA_SER_ORIG`: the name as it was asked for, and not yet a place to try.
const ORIGINAL: u32 = 1;
/// `LA_SER_LIBPATH`, and `LA_SER_RUNPATH`, which stands for both sorts of run path.
const FROM_VARIABLE: u32 = 2;
const FROM_RUN_PATH: u32 = 4;
/// `LA_ACT_CONSISTENT`: the loader has mapped all that it set out to.
const CONSISTENT: u32 = 0;

static SOCKET_NAME: [u8; 32] = audit::PLACEHOLDER;
/// Set once ctxtop has failed to answer, or the program has begun to exit.
static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `text` is null or a C string of the loader's.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: as the caller promises.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

fn tell(sort: u8, path: &[u8], asker: &[u8]) {
    // SAFETY: it is a static. ctxtop has changed it in the file, so the compiler must not know its value.
    let name = unsafe { (&raw const SOCKET_NAME).read_volatile() };
    if !IS_SILENT.load(Relaxed)
        && path.len() + asker.len() + 2 <= audit::LONGEST
        && !platform::exchange(name, [&[sort], path, &[0], asker])
    {
        IS_SILENT.store(true, Relaxed);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn la_version(_latest: u32) -> u32 {
    tell(audit::START, &[], &[]);
    1
}

/// # Safety
/// Only the loader calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(name: *const c_char, asker: *const *const Object, how: u32) -> *const c_char {
    // SAFETY: the loader passes a C string, and a cookie that nobody has changed.
    let (wanted, asker) = unsafe { (bytes(name), bytes((**asker).path)) };
    if nvidia::is_cuda_library(wanted) {
        let sort = match how {
            ORIGINAL => audit::WANTS,
            FROM_VARIABLE => audit::TRIES_VARIABLE,
            FROM_RUN_PATH => audit::TRIES_RUN_PATH,
            _ => audit::TRIES,
        };
        tell(sort, wanted, asker);
    }
    name
}

/// Returns that no binding of the object's is to be audited.
///
/// # Safety
/// Only the loader calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objopen(object: *const Object, namespace: isize, _cookie: *mut usize) -> u32 {
    // SAFETY: the loader passes its own record of the object.
    let (object, path) = unsafe { (&*object, bytes((*object).path)) };
    if namespace == 0 {
        startup::on_object(object, path.is_empty());
    }
    tell(audit::OPENED, path, &[]);
    0
}

/// # Safety
/// Only the loader calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_activity(first: *const *const Object, what: u32) {
    // SAFETY: the loader passes the cookie of a namespace's first object, which for the program has no path.
    if what == CONSISTENT && unsafe { bytes((**first).path) }.is_empty() {
        startup::finish();
    }
}

/// # Safety
/// Only the loader calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objclose(object: *const *const Object) -> u32 {
    // SAFETY: the loader passes a cookie that nobody has changed.
    match unsafe { bytes((**object).path) } {
        // The program itself is the first to be closed at exit.
        [] => IS_SILENT.store(true, Relaxed),
        path => tell(audit::CLOSED, path, &[]),
    }
    0
}
