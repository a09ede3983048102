//! The process as a whole: its clock, environment, symbols and handlers.

use super::libc::{self, DlInfo, Timespec};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

pub use libc::{getppid as parent, on_exit, pthread_atfork as at_fork};

/// Monotonic nanoseconds.
pub fn now() -> u64 {
    let mut time = Timespec::default();
    libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
    time.seconds * 1_000_000_000 + time.nanoseconds
}

/// Where a global symbol lies.
pub fn global(name: &CStr) -> Option<Range<usize>> {
    // SAFETY: the name is a C string, and the loader's symbol entry stays while its object does.
    unsafe {
        let address = libc::dlsym(std::ptr::null_mut(), name.as_ptr()) as usize;
        if address == 0 {
            // The error is taken, so that the program does not find it.
            libc::dlerror();
            return None;
        }
        let mut symbol = std::ptr::null();
        libc::dladdr1(address, &mut DlInfo::default(), &mut symbol, libc::RTLD_DL_SYMENT);
        Some(address..address + if symbol.is_null() { 0 } else { (*symbol).size })
    }
}

/// Loads a library, and finds a function in it.
///
/// # Safety
/// The library may be loaded, and the function takes nothing and returns an `int`.
pub unsafe fn load_function(path: &CStr, name: &CStr) -> Option<extern "C" fn() -> i32> {
    // SAFETY: as the caller promises.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        if library.is_null() {
            return None;
        }
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> i32>>(libc::dlsym(library, name.as_ptr()))
    }
}

/// The address of the list of variables.
pub fn environment() -> u64 {
    // SAFETY: `environ` is an aligned word of the C library's.
    unsafe { AtomicPtr::from_ptr((&raw mut libc::environ).cast::<*mut *const c_char>()) }.load(Relaxed) as u64
}

/// Takes these variables out of the environment, adds the `new` entries, and returns the old ones.
///
/// `setenv` could free the array under another thread's `getenv`, so a new array takes its place.
pub fn swap_variables(names: &[&str], new: Vec<CString>) -> Vec<CString> {
    let mut kept = Vec::new();
    let mut taken = Vec::new();
    // SAFETY: `environ` is null or a list of C strings that ends with null, and so is the new one.
    unsafe {
        let environ = AtomicPtr::from_ptr((&raw mut libc::environ).cast::<*mut *const c_char>());
        let mut place = environ.load(Relaxed);
        while !place.is_null() && !(*place).is_null() {
            let entry = CStr::from_ptr(*place);
            let name = entry.to_bytes().split(|byte| *byte == b'=').next().unwrap_or_default();
            if names.iter().any(|ours| ours.as_bytes() == name) {
                taken.push(entry.to_owned());
            } else {
                kept.push(*place);
            }
            place = place.add(1);
        }
        for entry in new {
            kept.push(entry.into_raw());
        }
        kept.push(std::ptr::null());
        environ.store(kept.leak().as_mut_ptr(), Release);
    }
    taken
}
