//! The library inside the watched process. It records; it does not judge.
//!
//! `build.rs` compiles it on its own, with the standard library only, and embeds it in ctxtop.
#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#![allow(unsafe_code)]

mod attach;
mod calls;
mod contexts;
mod dispatch;
mod driver;
mod elf;
mod exit;
mod fork;
mod hash;
mod hooks;
mod python;
mod session;
mod share;
mod shortcut;
mod sites;
mod stack;
mod stubs;
mod sys;
mod thread;
mod unwind;
#[path = "../event/wire/mod.rs"]
mod wire;

use session::Session;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;
use wire::{kind, state};

/// Held while hooks are installed, since `cuInit` and an attach can race. True once they are in.
static INSTALLED: Mutex<bool> = Mutex::new(false);

/// Hooks the driver and opens a session, unless one is running. Returns the session if it is new.
fn start(attached: bool, hints: wire::Hints) -> Option<&'static Session> {
    let mut installed = session::lock(&INSTALLED);
    if Session::current().is_some_and(|session| session.state() == state::HOOKED) {
        return None;
    }
    let session = Session::open(attached, hints)?;
    if !*installed {
        python::find();
        *installed = stubs::install(session);
        if *installed {
            thread::prepare();
            fork::prepare();
            exit::prepare();
        }
    }
    session.publish(if *installed { state::HOOKED } else { state::UNKNOWN_STUBS });
    installed.then_some(session)
}

/// The driver calls this inside the first `cuInit`, because `CUDA_INJECTION64_PATH` names us.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    let _errno = sys::Errno::keep();
    let earlier = std::env::var_os(wire::CHAIN_VARIABLE);
    let waited = attach::stop_waiting();
    // The displaced tool goes first, so that its own calls are not taken for the program's.
    let answer = earlier.and_then(chain).unwrap_or(1);
    if let Some(session) = start(false, waited.unwrap_or_default()) {
        session.leased.store(waited.is_some(), std::sync::atomic::Ordering::Relaxed);
        hooks::open_gate(true);
        if let (Some(thread), Some(hook)) = (thread::current(), hooks::index_of("cuInit")) {
            let site = thread.site_uncached();
            thread
                .record(session::Lane::Lifecycle, wire::Record { kind: kind::CALL, hook, site, ..Default::default() });
        }
    }
    answer
}

fn chain(path: OsString) -> Option<i32> {
    let path = CString::new(path.into_vec()).ok().filter(|path| !path.is_empty())?;
    // SAFETY: this is what the driver would have done with the library that the user named.
    unsafe {
        let library = Some(sys::dlopen(path.as_ptr(), sys::RTLD_LAZY)).filter(|library| !library.is_null())?;
        let entry = sys::dlsym(library, c"InitializeInjection".as_ptr());
        let entry = std::mem::transmute::<*mut std::ffi::c_void, Option<extern "C" fn() -> i32>>(entry)?;
        Some(entry())
    }
}
