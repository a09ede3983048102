//! Starts `helper.py` inside the program's own interpreter, and takes what it finds.
//!
//! It is started from a thread of ours, and not through `sitecustomize`. So it also works after an attach and under
//! `python -I`, and the program's environment and start-up stay as they were.

use super::python_api::{self, Api, Arguments, Native, Object};
use crate::calls::CUPY_ALLOCATES;
use crate::ledger::{Books, PoolId, set_figures};
use crate::platform::threads::{self, Uninterrupted};
use crate::platform::{hook_code, process};
use crate::session::{Session, lock};
use crate::thread::current;
use crate::wire::{PoolSlot, Site, Source};
use crate::{hooks, python, races};
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

const SOURCE: &str = include_str!("helper.py");

/// Rises with each start, so that a helper which has been replaced can tell.
static STARTS: AtomicU64 = AtomicU64::new(0);

/// Whether a helper runs for a session, or has tried to.
#[derive(Default)]
pub struct Helper {
    is_started: AtomicBool,
}

pub fn start_if_wanted(session: &Session) {
    let helper = &session.helper;
    if !session.follows_tensors() || !python::is_running() || helper.is_started.swap(true, Relaxed) {
        return;
    }
    STARTS.fetch_add(1, Relaxed);
    // The thread inherits blocked signals from this guard, and passes that on to the helper's own.
    let _guard = Uninterrupted::begin();
    if !threads::spawn(run) {
        super::stop(session, None, b"the Python helper's thread could not be started");
    }
}

extern "C" fn run(_: usize) -> usize {
    threads::set_name(current::OWN_THREAD);
    let natives: [(_, Native); 7] = [
        (c"agent_generation", native::<GENERATION>),
        (c"agent_has_context", native::<HAS_CONTEXT>),
        (c"agent_open", native::<OPEN>),
        (c"agent_figures", native::<FIGURES>),
        (c"agent_refused", native::<REFUSED>),
        (c"agent_stop", native::<STOP>),
        (c"agent_handed_out", handed_out),
    ];
    let source = CString::new(SOURCE).unwrap_or_default();
    // SAFETY: Python has just been seen to be running.
    let has_run = python::is_running()
        && python_api::get().is_some_and(|api| unsafe { api.run(python::HELPER_FILE, &source, &natives) });
    if !has_run && let Some(session) = Session::current() {
        super::stop(session, None, b"the Python helper could not be run");
    }
    0
}

const GENERATION: u8 = 0;
const HAS_CONTEXT: u8 = 1;
const OPEN: u8 = 2;
const FIGURES: u8 = 3;
const REFUSED: u8 = 4;
const STOP: u8 = 5;

/// Takes a call from Python, with the session that it is for. That is None in a forked child.
fn called(tuple: Object, work: impl FnOnce(&Api, Option<&'static Session>, Arguments<'_>) -> Object) -> Object {
    let Some(api) = python_api::get() else { return null_mut() };
    // SAFETY: Python has passed the tuple, and `work` cannot keep the arguments.
    let Some(arguments) = (unsafe { api.arguments(tuple) }) else { return null_mut() };
    let session = Session::current().filter(|session| session.helper.is_started.load(Relaxed) && session.has_memory());
    work(api, session, arguments)
}

/// The functions that answer with a number, which is -1 if they have done nothing. `helper.py` describes each.
extern "C" fn native<const WHICH: u8>(_: Object, tuple: Object) -> Object {
    called(tuple, |api, session, Arguments { text, numbers }| {
        let answer = session.and_then(|session| match (WHICH, numbers) {
            (GENERATION, _) => generation(session),
            (HAS_CONTEXT, [device, ..]) => {
                Some(session.region.used_devices().get(device as usize)?.active.load(Relaxed))
            }
            (OPEN, [device, used, reserved, ..]) => open(session, text, device as u32, used, reserved),
            (FIGURES, [pool, used, reserved, most_used, has_blocks]) => {
                take_figures(session, pool as PoolId, used, reserved, most_used, has_blocks != 0)
            }
            (REFUSED, [pool, bytes, ..]) => refused(pool as PoolId, bytes),
            _ => stop(session, text),
        });
        // SAFETY: Python calls with the GIL held.
        unsafe { api.int(answer.map_or(-1, |answer| answer as i64)) }
    })
}

/// None once nobody wants tensors any more. The helper then ends, and its pools' figures with it.
fn generation(session: &Session) -> Option<u64> {
    session.check_lease();
    if hook_code::are_on() && session.follows_tensors() {
        return Some(STARTS.load(Relaxed));
    }
    let hook = hooks::find(CUPY_ALLOCATES);
    for pool in session.region.used_pools().iter().filter(|pool| Some(pool.source().hook) == hook) {
        pool.is_live.store(0, Relaxed);
    }
    session.helper.is_started.store(false, Relaxed);
    None
}

/// A source that has one frame, in a file of the framework's. That makes the framework its owner.
fn source_in(session: &Session, file: &[u8]) -> Option<Source> {
    let _guard = Uninterrupted::begin();
    let hook = hooks::find(CUPY_ALLOCATES).or_else(|| hooks::take(CUPY_ALLOCATES))?;
    session.name_hooks();
    Some(Source { hook, site: Site { native: lock(&session.interner).object(file), python: 0 } })
}

fn open(session: &Session, file: &[u8], device: u32, used: u64, reserved: u64) -> Option<u64> {
    let source = source_in(session, file)?;
    session.ledger.lock()?.tensors.open_pool(source, device, used, reserved).map(u64::from)
}

fn live_pool(session: &Session, id: PoolId) -> Option<&'static PoolSlot> {
    session.region.used_pools().get(usize::from(id)).filter(|pool| pool.is_live.load(Relaxed) != 0 && !super::is_over())
}

/// Books what a pool has in use beyond its followed blocks.
///
/// The helper comes too late for an array whose making is what starts CUDA. If the process's first allocation from the
/// driver has exactly that size, it has that array's line.
fn book_unseen(session: &Session, books: &mut Books, id: PoolId, used: u64) {
    let Some(bytes) = books.tensors.change_in_unseen(id, used) else { return };
    let mut source = Source::default();
    if let Some((first, total)) = books.accounts.first()
        && total.bytes == bytes
        && !session.attached
    {
        source = books.tensors.pool(id).source();
        source.site.python = first.source.site.python;
    }
    books.tensors.set_unseen(id, source, bytes, process::now());
}

fn take_figures(session: &Session, id: PoolId, used: u64, reserved: u64, most: u64, has_blocks: bool) -> Option<u64> {
    let pool = live_pool(session, id)?;
    let mut books = session.ledger.lock()?;
    set_figures(pool, used, reserved);
    if pool.most_used.fetch_max(most, Relaxed) < most {
        pool.reserved_at_most.store(reserved, Relaxed);
    }
    if has_blocks {
        book_unseen(session, &mut books, id, used);
    }
    Some(0)
}

fn refused(id: PoolId, bytes: u64) -> Option<u64> {
    let mut entered = current::enter_outside_hooks()?;
    let thread = entered.thread();
    let pool = live_pool(thread.session, id)?;
    let mut source = pool.source();
    source.site.python = thread.sites.python_node();
    super::record_refusal(thread, Some(pool), source, pool.device.load(Relaxed), bytes);
    Some(0)
}

/// The text is a file of the framework's, a line feed and the reason.
fn stop(session: &Session, text: &[u8]) -> Option<u64> {
    let (file, reason) = text.split_at(text.iter().position(|byte| *byte == b'\n')?);
    super::stop(session, Some(source_in(session, file)?), &reason[1..]);
    Some(0)
}

/// Returns an object whose death stands for the block's.
extern "C" fn handed_out(_: Object, tuple: Object) -> Object {
    called(tuple, |api, session, Arguments { numbers: [pool, address, bytes, used, reserved], .. }| {
        let followed = session.and_then(|session| follow(session, pool as PoolId, address, bytes, used, reserved));
        // SAFETY: Python calls with the GIL held.
        unsafe { if followed.is_some() && address != 0 { api.capsule(address, taken_back) } else { api.int(-1) } }
    })
}

fn follow(session: &Session, id: PoolId, address: u64, bytes: u64, used: u64, reserved: u64) -> Option<()> {
    let pool = live_pool(session, id)?;
    let mut source = pool.source();
    let mut entered = current::enter_outside_hooks()?;
    source.site.python = entered.thread().sites.python_node();
    races::on_block(entered.thread(), source, address, Some(bytes));
    if pool.refused.load(Relaxed) != 0 {
        super::record_served(session, pool, bytes);
    }
    let mut books = session.ledger.lock()?;
    set_figures(pool, used, reserved);
    book_unseen(session, &mut books, id, used.saturating_sub(bytes));
    books.tensors.hand_out(id, source, address, bytes, process::now());
    Some(())
}

extern "C" fn taken_back(capsule: Object) {
    let Some(api) = python_api::get() else { return };
    let Some(session) = Session::current().filter(|_| !super::is_over()) else { return };
    let Some(mut books) = session.ledger.lock() else { return };
    // SAFETY: Python calls with the GIL held, for a capsule that `handed_out` made.
    let address = unsafe { api.value_of(capsule) };
    let Some((id, bytes)) = books.tensors.take_back(address) else { return };
    let pool = books.tensors.pool(id);
    set_figures(pool, pool.used.load(Relaxed).saturating_sub(bytes), pool.reserved.load(Relaxed));
    drop(books);
    if session.races.is_some()
        && let Some(mut entered) = current::enter_outside_hooks()
    {
        let mut source = pool.source();
        source.site.python = entered.thread().sites.python_node();
        races::on_block(entered.thread(), source, address, None);
    }
}
