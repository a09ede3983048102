//! Late teardown. After the driver has shut down, its stubs and the runtime answer by themselves,
//! and no slot is reached. So once exit begins, and not before, two more ways in are opened.

use crate::hooks::{self, Call};
use crate::session::{Lane, Session};
use crate::stubs::{HOOKED, SHUT_DOWN};
use crate::wire::{Class, Record, Site, kind};
use crate::{calls, elf, sys, thread};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

const DEINITIALIZED: u32 = 4;

static BEGUN: AtomicBool = AtomicBool::new(false);

/// `exit` destroys its thread's thread-locals before it runs any handler, so this is told first.
struct Sentinel;

impl Drop for Sentinel {
    fn drop(&mut self) {
        begin();
    }
}

thread_local! {
    static SENTINEL: Sentinel = const { Sentinel };
}

pub fn watch_main_thread() {
    if !has_begun() {
        let _ = SENTINEL.try_with(|_| {});
    }
}

pub fn prepare() {
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        if let Some(session) = Session::current() {
            session.region.header.exit_status.store(u64::from(status as u8) + 1, Relaxed);
        }
        begin();
    }
    // SAFETY: the handler is a plain function, and the agent is never unloaded.
    unsafe { sys::on_exit(exiting, std::ptr::null_mut()) };
}

#[inline(always)]
pub fn has_begun() -> bool {
    BEGUN.load(Relaxed)
}

pub fn is_shut_down() -> bool {
    // SAFETY: the flag lies in the data of the driver, whose stub has just called us.
    HOOKED
        .get()
        .and_then(|stubs| stubs.first())
        .is_some_and(|stub| unsafe { (stub.flag as *const u32).read_volatile() } == SHUT_DOWN)
}

fn enter_phase(session: &Session, phase: u16) {
    if session.region.header.phase.fetch_max(phase.into(), Relaxed) < phase.into() {
        session.write().note(sys::tid(), phase, &[]);
    }
}

/// A report describes the state just before exit, to which every thread's open pushes belong.
fn list_open_pushes(session: &Session) {
    let mut writer = session.write();
    for slot in session.region.threads.iter().take(session.region.header.threads.load(Relaxed) as usize) {
        let (tid, open) = (slot.tid.load(Acquire), slot.told.load(Acquire) as usize..slot.depth.load(Acquire) as usize);
        for (place, entry) in (0..).zip(slot.stack.get(open).filter(|_| tid != 0).unwrap_or_default()) {
            let (hook, site) = (entry.hook.load(Relaxed) as u16, Site::unpack(entry.site.load(Relaxed)));
            let mut record = Record { tid, kind: kind::OPEN, hook, site, ..Record::default() };
            (record.args[0], record.args[1]) = (entry.context.load(Relaxed), place);
            writer.add(Lane::Lifecycle, record);
        }
    }
}

fn begin() {
    let _errno = sys::Errno::keep();
    // A thread that exits from inside a hook, in a signal handler, may hold the locks needed here.
    let Some(session) = Session::current().filter(|_| !thread::is_inside_hook()) else { return };
    let Ok(_installing) = crate::INSTALLED.try_lock() else { return };
    if session.state() != crate::wire::state::HOOKED || session.lease_is_over() || BEGUN.swap(true, Release) {
        return;
    }
    list_open_pushes(session);
    enter_phase(session, kind::EXIT_BEGAN);
    // A driver that has been unloaded and loaded again is no longer the one that we hooked.
    let mut still_loaded = false;
    elf::visit(|object| {
        still_loaded |= HOOKED
            .get()
            .and_then(|stubs| stubs.first())
            .is_some_and(|stub| object.has_code(stub.constant) && object.has_data(stub.flag))
    });
    if still_loaded {
        keep_stubs_open();
    }
    wrap_runtime();
    session.name_hooks();
}

/// Runs `write` while the pages of `range` are writable, then gives them `protection` again.
fn unprotected(range: std::ops::Range<usize>, protection: c_int, write: impl FnOnce()) {
    let start = range.start & !(sys::PAGE - 1);
    // SAFETY: the pages keep every right that they had, so other threads run on undisturbed.
    unsafe {
        if sys::mprotect(start, range.end - start, protection | sys::PROT_WRITE) == 0 {
            write();
            sys::mprotect(start, range.end - start, protection);
        }
    }
}

/// Changes the constant that each stub compares with, so that it calls its slot even after
/// shutdown. `intercept` then gives the answer that the stub would have given.
fn keep_stubs_open() {
    let places = || HOOKED.get().into_iter().flatten().map(|stub| stub.constant);
    let Some((first, last)) = places().min().zip(places().max()) else { return };
    unprotected(first..last + 1, sys::PROT_READ | sys::PROT_EXEC, || {
        // SAFETY: each place is writable now, and one byte changes atomically under running code.
        places().for_each(|place| unsafe { AtomicU8::from_ptr(place as *mut u8) }.store(1, Relaxed));
    });
}

/// Points every import of a shared runtime's functions at a hook.
fn wrap_runtime() {
    let mut runtimes = Vec::new();
    elf::visit(|object| runtimes.extend(object.file_name().starts_with(b"libcudart").then_some(object)));
    if runtimes.is_empty() {
        return;
    }
    let exports: Vec<_> = runtimes.iter().flat_map(elf::Object::exports).collect();
    let mut wrapped = crate::hash::Map::<u64, usize>::default();
    elf::visit(|object| {
        let imports = if object.needs(b"libcudart") { object.imports(b"cuda") } else { Vec::new() };
        // These return no status, or one that belongs to an earlier call.
        let returns_status = |name: &str| !name.contains("Error") && name != "cudaCreateChannelDesc";
        for (name, place) in imports.into_iter().filter(|(name, place)| returns_status(name) && object.has_data(*place))
        {
            // SAFETY: a relocation's place is an aligned word in the object's data.
            let cell = unsafe { AtomicUsize::from_ptr(place as *mut usize) };
            let bound = cell.load(Acquire);
            let mut named = exports
                .iter()
                .filter(|(export, _)| *export == name)
                .map(|(export, code)| (*export, code.as_ptr() as usize));
            // An import that has not been bound yet still points into its own object.
            let target = if object.has_code(bound) && runtimes.len() == 1 {
                named.next()
            } else {
                named.find(|(_, real)| *real == bound)
            };
            let Some((name, real)) = target else { continue };
            let Some(thunk) = wrapped.get(&(real as u64)).copied().or_else(|| hooks::add(name.to_owned().leak(), real))
            else {
                continue;
            };
            wrapped.insert(real as u64, thunk);
            match object.sealed.contains(&place) {
                true => unprotected(place..place + 8, sys::PROT_READ, || cell.store(thunk, Release)),
                false => cell.store(thunk, Release),
            }
        }
    });
}

/// During exit, handles the calls that the usual path cannot. Returns their result.
#[cold]
pub fn intercept(call: Call) -> Option<u32> {
    let result = match call.class() {
        Class::Runtime => call.forward(),
        _ if is_shut_down() => DEINITIALIZED,
        _ => return None,
    };
    if let Some(thread) = (result == DEINITIALIZED).then(thread::current).flatten() {
        thread.slot.inside.store(u32::from(call.index()) + 1, Relaxed);
        enter_phase(thread.session, kind::SHUT_DOWN);
        calls::failed(thread, call, result);
        thread.slot.inside.store(0, Relaxed);
    }
    Some(result)
}
