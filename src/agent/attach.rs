//! The way in for a process that is already running. ctxtop starts a thread of its own here.

use crate::session::{Session, lock};
use crate::wire::{self, Hints, state};
use crate::{contexts, driver, hooks, stubs, sys};
use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

/// While an attach waits for CUDA to start: its hints, and the variables that it changed.
static WAITING: Mutex<Option<(Hints, Vec<CString>)>> = Mutex::new(None);

/// `hints` is a packed `Hints`, and `path` this library's own file.
///
/// # Safety
/// `path` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ctxtop_attach(hints: u64, path: *const c_char) {
    // SAFETY: PR_SET_NAME reads a C string. The name tells a reader that the thread is not the program's.
    unsafe { sys::prctl(15, c"ctxtop-agent".as_ptr()) };
    let hints = Hints::unpack(hints);
    if !cuda_has_started() {
        // SAFETY: as the caller promises.
        return wait_for_cuda(hints, unsafe { CStr::from_ptr(path) });
    }
    join(hints);
}

fn cuda_has_started() -> bool {
    // A child that is forked while the loader's list is being read could never load a library again.
    crate::fork::prepare();
    let (exports, _) = crate::unwind::FORK_LOCK.with(stubs::survey);
    let count =
        exports.iter().find(|(name, _)| *name == "cuDeviceGetCount").map_or(0, |(_, code)| code.as_ptr() as usize);
    // SAFETY: it takes only the place for its answer, and fails before `cuInit` without starting it.
    unsafe { driver::get(count, 0) }.is_some()
}

fn join(hints: Hints) {
    let Some(session) = crate::start(true, hints) else { return };
    contexts::publish_devices(session, 0);
    let devices = || (0..session.region.header.devices.load(Relaxed) as u32).zip(&session.region.devices);
    for (device, slot) in devices().filter(|_| hints.handle_lookup) {
        // SAFETY: the hint says that ctxtop has tried it on this driver build.
        slot.primary.store(unsafe { driver::primary_handle(device) }.unwrap_or(0), Relaxed);
    }
    // Once before any thread lists its stack, and again for what changed while the gate was shut.
    devices().for_each(|(device, _)| contexts::publish_primary(session, 0, device));
    hooks::open_gate(true);
    devices().for_each(|(device, _)| contexts::publish_primary(session, 0, device));
}

/// Replaces our two variables, and returns their old entries. `setenv` could free the array under
/// another thread's `getenv`, so a new array takes its place and the old one is left as it is.
fn swap_variables(new: Vec<CString>) -> Vec<CString> {
    let is_ours = |entry: &&CStr| {
        [wire::INJECTION_VARIABLE, wire::CHAIN_VARIABLE]
            .iter()
            .any(|name| entry.to_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"=")))
    };
    // SAFETY: `environ` is null or a list of C strings that ends with null, and so is the new one.
    unsafe {
        let environ = AtomicPtr::from_ptr((&raw mut sys::environ).cast::<*mut *const c_char>());
        let old = environ.load(Relaxed);
        let entries = (0..)
            .map_while(|at| (!old.is_null()).then(|| *old.add(at)).filter(|entry| !entry.is_null()))
            .map(|entry| CStr::from_ptr(entry));
        let (ours, others): (Vec<&CStr>, Vec<&CStr>) = entries.partition(is_ours);
        let added = new.into_iter().map(|entry| entry.into_raw().cast_const());
        let list: Vec<*const c_char> =
            others.into_iter().map(CStr::as_ptr).chain(added).chain([std::ptr::null()]).collect();
        environ.store(list.leak().as_mut_ptr(), Release);
        ours.into_iter().map(CStr::to_owned).collect()
    }
}

/// Has `cuInit` call us, as if the program had been started under `ctxtop env`.
fn wait_for_cuda(hints: Hints, path: &CStr) {
    let mut waiting = lock(&WAITING);
    let Some(session) = waiting.is_none().then(|| Session::open(true, hints)).flatten() else { return };
    let entry = |name: &str, value: &[u8]| CString::new([name.as_bytes(), b"=", value].concat()).ok();
    let earlier = std::env::var_os(wire::INJECTION_VARIABLE)
        .filter(|earlier| !earlier.to_string_lossy().contains(wire::AGENT_PREFIX));
    let chain = earlier
        .or_else(|| std::env::var_os(wire::CHAIN_VARIABLE))
        .and_then(|earlier| entry(wire::CHAIN_VARIABLE, earlier.as_encoded_bytes()));
    *waiting = Some((
        hints,
        swap_variables(entry(wire::INJECTION_VARIABLE, path.to_bytes()).into_iter().chain(chain).collect()),
    ));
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
    swap_variables(variables);
    Some(hints)
}
