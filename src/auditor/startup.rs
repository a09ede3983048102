//! Undoes two ways in which merely having an auditor can harm a program.
//!
//! With an auditor, the loader lays out thread-local storage before it has seen the program's libraries. Those that
//! need a fixed place there, such as jemalloc, must then fit into a small reserve, or the program does not start. So
//! if they need more, the program is started again with a larger reserve, before any of its code has run.
//!
//! The loader also complains on standard error if it cannot find an auditor. So a program that mounts file systems,
//! and may hide ours from its children, does not pass it on.

use crate::loaded::Object;
use crate::{bytes, platform};
use core::ffi::c_char;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

const TUNABLES: &[u8] = b"GLIBC_TUNABLES=";
const RESERVE: &[u8] = b"glibc.rtld.optional_static_tls=";
/// In bytes: that setting's default, and what the loader adds to the reserve for an auditor's own use.
const USUAL_RESERVE: usize = 512;
const AUDITORS_SHARE: usize = 288;
const AUDITORS: &[u8] = b"LD_AUDIT=";

/// A list of C strings that ends with null.
pub type Words = *mut *mut c_char;

static ARGUMENTS: AtomicPtr<*mut c_char> = AtomicPtr::new(core::ptr::null_mut());
static ENVIRONMENT: AtomicPtr<*mut c_char> = AtomicPtr::new(core::ptr::null_mut());
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// The bytes of thread-local storage that the libraries so far may need a fixed place for.
static NEEDED: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn(i32, Words, Words) = on_load;

extern "C" fn on_load(_count: i32, arguments: Words, environment: Words) {
    ARGUMENTS.store(arguments, Relaxed);
    ENVIRONMENT.store(environment, Relaxed);
}

fn variables() -> &'static [*mut c_char] {
    let first = ENVIRONMENT.load(Relaxed);
    if first.is_null() {
        return &[];
    }
    let mut count = 0;
    // SAFETY: the loader has given us this list, and nothing changes it before the program's code runs.
    unsafe {
        while !(*first.add(count)).is_null() {
            count += 1;
        }
        core::slice::from_raw_parts(first, count)
    }
}

/// The value of a variable whose name is given with its `=`.
fn value_of(name: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: each is a C string of the loader's.
    variables().iter().find_map(|entry| unsafe { bytes(*entry) }.strip_prefix(name))
}

/// Of several settings, the last one counts.
fn present_reserve() -> usize {
    let tunables = value_of(TUNABLES).unwrap_or_default();
    let setting = tunables.rsplit(|byte| *byte == b':').find_map(|setting| setting.strip_prefix(RESERVE));
    let Some(digits) = setting.filter(|digits| digits.len() < 10 && digits.iter().all(u8::is_ascii_digit)) else {
        return USUAL_RESERVE;
    };
    digits.iter().fold(0, |number, digit| 10 * number + usize::from(digit - b'0'))
}

/// Returns only if the program could not be started again.
fn restart_with(reserve: usize) -> Option<()> {
    let mut digits = [0; 20];
    let mut rest = reserve;
    for digit in digits.iter_mut().rev().take(reserve.checked_ilog10()? as usize + 1) {
        *digit = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    let earlier = value_of(TUNABLES).unwrap_or_default();
    let separator: &[u8] = if earlier.is_empty() { b"" } else { b":" };
    let parts = [TUNABLES, earlier, separator, RESERVE, &digits];
    let setting = platform::zeros::<u8>(parts.iter().map(|part| part.len()).sum::<usize>() + 1)?;
    for (place, byte) in setting.iter_mut().zip(parts.into_iter().flatten().filter(|byte| **byte != 0)) {
        *place = *byte;
    }
    let environment = platform::zeros::<*mut c_char>(variables().len() + 2)?;
    // SAFETY: each is a C string of the loader's.
    let others = variables().iter().copied().filter(|entry| !unsafe { bytes(*entry) }.starts_with(TUNABLES));
    for (place, entry) in environment.iter_mut().zip(others.chain([setting.as_mut_ptr().cast()])) {
        *place = entry;
    }
    // SAFETY: both lists end with null, and the kernel has put its auxiliary values after the first environment.
    unsafe {
        platform::run_again(
            ARGUMENTS.load(Relaxed),
            environment.as_mut_ptr(),
            variables().as_ptr_range().end.add(1).cast(),
        )
    }
}

/// Ours is the first in the list. The variable is changed in place, since nothing has read it but the loader.
fn stop_passing_on() -> Option<()> {
    // SAFETY: each is a C string of the loader's.
    let entry = *variables().iter().find(|entry| unsafe { bytes(**entry) }.starts_with(AUDITORS))?;
    let value = value_of(AUDITORS)?;
    let ours =
        value.split(|byte| *byte == b':').next().filter(|first| first.ends_with(crate::audit::FILE.as_bytes()))?;
    let skipped = value.len().min(ours.len() + 1);
    for at in AUDITORS.len()..=AUDITORS.len() + value.len() - skipped {
        // SAFETY: both places lie within the entry and its NUL, which the kernel has put on the stack.
        unsafe { entry.add(at).write_volatile(entry.add(at + skipped).read_volatile()) };
    }
    Some(())
}

/// For each object of the program's own namespace, before it is relocated.
pub fn on_object(object: &Object, is_program: bool) {
    if HAS_STARTED.load(Relaxed) {
        return;
    }
    if is_program {
        if object.imports(b"mount") {
            stop_passing_on();
        }
        return;
    }
    // A library that does not ask for a fixed place still needs one if the program uses its variables directly.
    let size = object.thread_storage();
    if object.asks_for_fixed_storage() || size > USUAL_RESERVE {
        let needed = NEEDED.fetch_add(size, Relaxed) + size;
        let reserve = present_reserve();
        if needed + USUAL_RESERVE > reserve + AUDITORS_SHARE {
            restart_with(USUAL_RESERVE + 2 * needed);
        }
    }
}

/// The program's own libraries are all loaded, so its code may run from now on.
pub fn finish() {
    HAS_STARTED.store(true, Relaxed);
}
