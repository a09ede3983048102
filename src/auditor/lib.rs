//! The library that `--libraries` names in `LD_AUDIT`. It tells ctxtop what the loader looks for and loads.
//!
//! It has no C library, which the loader would load a second time for it, and keeps no descriptor open.
#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#![cfg_attr(standalone, no_std)]
#![allow(unsafe_code)]

#[path = "../event/audit.rs"]
mod audit;
#[path = "../event/nvidia.rs"]
mod nvidia;
mod platform;

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// `LA_SER_ORIG`: the name as it was asked for, and not yet a place to try.
const ORIGINAL: u32 = 1;

static SOCKET_NAME: [u8; 32] = audit::PLACEHOLDER;
/// Set once ctxtop has failed to answer, or the program has begun to exit.
static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// The start of the loader's `link_map`, to which an object's cookie points.
#[repr(C)]
pub struct Object {
    bias: usize,
    path: *const c_char,
}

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
        tell(if how == ORIGINAL { audit::WANTS } else { audit::TRIES }, wanted, asker);
    }
    name
}

/// Returns that no binding of the object's is to be audited.
///
/// # Safety
/// Only the loader calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objopen(object: *const Object, _namespace: isize, _cookie: *mut usize) -> u32 {
    // SAFETY: the loader passes its own record of the object.
    tell(audit::OPENED, unsafe { bytes((*object).path) }, &[]);
    0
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
