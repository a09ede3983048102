//! The way in for a process that is already running. ctxtop starts a thread of its own here.

use crate::platform::{hook_code, process, threads};
use crate::session::{Session, lock};
use crate::stubs::Driver;
use crate::wire::{self, CHAIN_VARIABLE, Hints, INJECTION_VARIABLE, state};
use crate::{allocators, driver, elf, fork, install, tables};
use std::ffi::{CStr, CString, OsString, c_char};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

const VARIABLES: &[&str] = &[INJECTION_VARIABLE, CHAIN_VARIABLE];

/// While an attach waits for CUDA to start: its hints, and the variables that it changed.
static WAITING: Mutex<Option<(Hints, Vec<CString>)>> = Mutex::new(None);

/// `hints` is a packed `Hints`, and `path` this library's own file. The thread takes no signals.
///
/// # Safety
/// `path` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ctxtop_attach(hints: u64, path: *const c_char) {
    // The name tells a reader that the thread is not the program's.
    threads::set_name(crate::thread::current::OWN_THREAD);
    let hints = Hints::unpack(hints);
    if cuda_has_started() {
        join(hints);
    } else {
        // SAFETY: as the caller promises.
        wait_for_cuda(hints, unsafe { CStr::from_ptr(path) });
    }
}

pub fn entry() -> usize {
    ctxtop_attach as *const () as usize
}

fn cuda_has_started() -> bool {
    // A child that is forked while the loader's list is being read could never load a library again.
    fork::prepare();
    let exports = elf::without_forks(Driver::find).exports;
    let Some(count) = exports.iter().find(|export| export.name == "cuDeviceGetCount") else { return false };
    // SAFETY: it takes only the place for its answer, and fails before `cuInit` without starting it.
    unsafe { driver::get(count.code.as_ptr() as usize, 0) }.is_some()
}

fn join(hints: Hints) {
    let Some(session) = install::start(true, hints, entry()) else { return };
    tables::publish_devices(session, 0);
    if hints.handle_lookup {
        for (device, slot) in (0..).zip(session.region.used_devices()) {
            // SAFETY: the hint says that ctxtop has tried it on this driver build.
            slot.primary.store(unsafe { driver::primary_handle(device) }.unwrap_or(0), Relaxed);
        }
    }
    // Once before any thread lists its stack, and again for what changed while the hooks were off.
    tables::publish_primaries(session, 0);
    hook_code::switch(true);
    tables::publish_primaries(session, 0);
    allocators::keep_watching(session);
}

/// The tool that our agent displaces.
fn earlier_injection() -> Option<OsString> {
    match std::env::var_os(INJECTION_VARIABLE) {
        Some(earlier) if !earlier.to_string_lossy().contains(wire::AGENT_PREFIX) => Some(earlier),
        _ => std::env::var_os(CHAIN_VARIABLE),
    }
}

fn variable(name: &str, value: &[u8]) -> Option<CString> {
    CString::new([name.as_bytes(), b"=", value].concat()).ok()
}

/// Has `cuInit` call us, as if the program had been started under `ctxtop env`.
fn wait_for_cuda(hints: Hints, path: &CStr) {
    let mut waiting = lock(&WAITING);
    if waiting.is_some() {
        return;
    }
    let Some(session) = Session::open(true, hints) else { return };
    let mut variables = Vec::from_iter(variable(INJECTION_VARIABLE, path.to_bytes()));
    if let Some(earlier) = earlier_injection() {
        variables.extend(variable(CHAIN_VARIABLE, earlier.as_encoded_bytes()));
    }
    *waiting = Some((hints, process::swap_variables(VARIABLES, variables)));
    session.region.header.entry.store(entry() as u64, Relaxed);
    session.publish(state::WAITING);
    drop(waiting);
    while lock(&WAITING).is_some() && !session.lease_is_over() && !cuda_has_started() {
        std::thread::sleep(Duration::from_millis(50));
    }
    // If it is still ours to stop, `cuInit` had already looked at the variable, or never came.
    match stop_waiting() {
        Some(_) if cuda_has_started() => join(hints),
        Some(_) => session.region.header.state.store(state::ASLEEP, Release),
        None => {}
    }
}

/// Puts the variables back. Returns the hints of the attach that was waiting, if one was.
pub fn stop_waiting() -> Option<Hints> {
    let (hints, variables) = lock(&WAITING).take()?;
    process::swap_variables(VARIABLES, variables);
    Some(hints)
}
