//! The driver's own reason for a failure. From CUDA 12.9 it tells a listener, on the failing thread.

use crate::hooks;
use crate::platform::threads::Uninterrupted;
use crate::session::lock;
use crate::thread::{Thread, current};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

type Listener = unsafe extern "C" fn(*mut c_void, c_int, *const u8, usize);
type Register = unsafe extern "C" fn(Listener, *mut c_void, *mut *mut c_void) -> u32;

/// The driver ends with a line that only repeats the result and the function.
const SUMMARY: &[u8] = b"Returning ";

pub fn listen() {
    // SAFETY: that is the function's declaration, and the agent is never unloaded.
    unsafe {
        if let Some(register) = std::mem::transmute::<usize, Option<Register>>(hooks::real("cuLogsRegisterCallback")) {
            register(on_message, std::ptr::null_mut(), &mut std::ptr::null_mut());
        }
    }
}

/// # Safety
/// `message` points to `length` bytes.
unsafe extern "C" fn on_message(_data: *mut c_void, _level: c_int, message: *const u8, length: usize) {
    let Some(slot) = current::slot() else { return };
    if message.is_null() || slot.inside.load(Relaxed) == 0 {
        return;
    }
    // SAFETY: as the caller promises.
    let message = unsafe { std::slice::from_raw_parts(message, length) };
    let message = message.split(|byte| *byte == 0).next().unwrap_or_default().trim_ascii();
    if message.starts_with(SUMMARY) {
        return;
    }
    let says = &slot.driver_says;
    let call = slot.calls.load(Relaxed);
    let mut used = if says.call.swap(call, Relaxed) == call { says.length.load(Relaxed) as usize } else { 0 };
    let separator: &[u8] = if used == 0 { b"" } else { b"; " };
    for (cell, byte) in says.text.iter().skip(used).zip(separator.iter().chain(message)) {
        cell.store(*byte, Relaxed);
        used += 1;
    }
    says.length.store(used as u64, Relaxed);
}

/// What the driver has said during the thread's present call, as a place in the region's text. 0 if nothing.
pub fn take(thread: &Thread) -> u32 {
    let says = &thread.slot.driver_says;
    let length = says.length.swap(0, Relaxed) as usize;
    if length == 0 || says.call.load(Relaxed) != thread.slot.calls.load(Relaxed) || !thread.session.has_memory() {
        return 0;
    }
    let _guard = Uninterrupted::begin();
    let text = says.text.each_ref().map(|byte| byte.load(Relaxed));
    lock(&thread.session.interner).message(&text[..length.min(text.len())])
}
