//! Who reads a shared runtime's last error. Nothing is wrapped until a driver call has failed.

use crate::calls::ErrorQuestion;
use crate::platform::hook_code;
use crate::platform::threads::Uninterrupted;
use crate::session::{INSTALLING, Session};
use crate::thread::current;
use crate::wire::{News, Source};
use crate::{elf, hooks, runtime};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, AtomicUsize};

/// How often the same read is recorded.
const REPEATS: u64 = 64;

/// All four take at most a code, and return a code or a pointer.
type Function = extern "C" fn(u32) -> usize;

struct Wrapped {
    real: AtomicUsize,
    hook: AtomicU16,
    describes: AtomicBool,
}

macro_rules! entries {
    ($($which:literal)*) => { [$(entry::<$which>),*] };
}

/// Enough for four copies of the runtime.
static ENTRIES: [Function; 16] = entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
// SAFETY: each is all atomic integers, for which zero is valid.
static WRAPPED: [Wrapped; ENTRIES.len()] = unsafe { std::mem::zeroed() };
/// The loader's count when imports were last wrapped. 0 if they never were.
static LOADS: AtomicU64 = AtomicU64::new(0);

extern "C" fn entry<const WHICH: usize>(code: u32) -> usize {
    let wrapped = &WRAPPED[WHICH];
    // SAFETY: an entry is handed out only once its function is stored.
    let answer = unsafe { std::mem::transmute::<usize, Function>(wrapped.real.load(Acquire)) }(code);
    let code = if wrapped.describes.load(Relaxed) { code } else { answer as u32 };
    if code != 0 && hook_code::are_on() {
        record(wrapped, code);
    }
    answer
}

#[cold]
fn record(wrapped: &Wrapped, code: u32) {
    let _guard = Uninterrupted::begin();
    let Some(mut entered) = current::enter_outside_hooks() else { return };
    let thread = entered.thread();
    let hook = wrapped.hook.load(Relaxed);
    // A loop that goes on peeking must not fill the rings, or unwind at every turn.
    if thread.failed_at == 0 || thread.error_reads >= REPEATS {
        return;
    }
    thread.error_reads += 1;
    let calls_since = thread.slot.calls.load(Relaxed).wrapping_sub(thread.failed_at);
    let site = thread.sites.through(wrapped.real.load(Relaxed));
    thread.note(News::ErrorRead { source: Source { hook, site }, code, calls_since });
}

fn entry_for(name: &str, real: usize) -> Option<usize> {
    let at = WRAPPED.iter().position(|wrapped| [0, real].contains(&wrapped.real.load(Relaxed)))?;
    WRAPPED[at].hook.store(hooks::find(name).or_else(|| hooks::take(name))?, Relaxed);
    WRAPPED[at].describes.store(ErrorQuestion::of(name) == Some(ErrorQuestion::Describe), Relaxed);
    WRAPPED[at].real.store(real, Release);
    Some(ENTRIES[at] as usize)
}

/// Wraps the imports of every library that is loaded now.
#[cold]
pub fn watch(session: &Session) {
    let loads = elf::loads();
    if LOADS.load(Relaxed) == loads || !session.has_memory() {
        return;
    }
    let _guard = Uninterrupted::begin();
    let Ok(_installing) = INSTALLING.try_lock() else { return };
    LOADS.store(loads, Relaxed);
    elf::without_forks(|| runtime::wrap(runtime::OF_RUNTIME, |name| ErrorQuestion::of(name).is_some(), &mut entry_for));
    session.name_hooks();
}

/// For libraries that have been loaded since a failure. Each loads its code before its first launch.
pub fn keep_watching(session: &Session) {
    if LOADS.load(Relaxed) != 0 {
        watch(session);
    }
}
