//! Native call stacks. Unwinding takes microseconds, so each path is unwound once and then recognised.

use crate::hash::{Map, mix};
use crate::{python, sys};
use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};

const MAX_FRAMES: usize = 96;
/// Paths that a thread remembers: for each depth and function, and in all.
const CANDIDATES: usize = 16;
const PATHS: usize = 1024;

/// A return address, and where on the stack it lies.
#[derive(Clone, Copy)]
pub struct Return {
    pub address: usize,
    place: usize,
}

/// Held around unwinding and across `fork`, so that a child inherits none of the unwinder's locks.
pub struct ForkLock(UnsafeCell<[u64; 5]>);

// SAFETY: the cell holds a pthread mutex, which is made for sharing.
unsafe impl Sync for ForkLock {}

pub static FORK_LOCK: ForkLock = ForkLock(UnsafeCell::new([0; 5]));

impl ForkLock {
    pub fn acquire(&self) {
        // SAFETY: all zeros is an unlocked default mutex.
        unsafe { sys::pthread_mutex_lock(self.0.get()) };
    }

    /// Runs `work` under the lock. A forking thread keeps it while other libraries' fork handlers
    /// wait for their own locks, which this thread may hold, so after a while `work` runs without.
    pub fn with<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut deadline = [0; 2];
        // SAFETY: `deadline` has the layout of a timespec, and the mutex is as in `acquire`.
        let held = unsafe {
            sys::clock_gettime(0, &raw mut deadline);
            let nanoseconds = deadline[1] + 100_000_000;
            deadline = [deadline[0] + nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000];
            sys::pthread_mutex_timedlock(self.0.get(), &raw const deadline) == 0
        };
        let result = work();
        if held {
            self.release();
        }
        result
    }

    pub fn release(&self) {
        // SAFETY: it is called by the thread that acquired the mutex, or by its copy in a child.
        unsafe { sys::pthread_mutex_unlock(self.0.get()) };
    }
}

/// The callers of the current function whose return addresses lie at or above `from`. It stops at
/// the Python interpreter, whose own frames say more from there on.
pub fn callers(from: usize) -> Vec<Return> {
    extern "C" fn step(context: *mut c_void, data: *mut c_void) -> c_int {
        // SAFETY: the unwinder's context is valid during the callback, and `data` is the pair below.
        let ((from, frames), address, above) = unsafe {
            (&mut *data.cast::<(usize, Vec<Return>)>(), sys::_Unwind_GetIP(context), sys::_Unwind_GetCFA(context))
        };
        if address != 0 && above > *from {
            frames.push(Return { address, place: above - 8 });
        }
        if frames.len() >= MAX_FRAMES || python::is_interpreter(address) { 5 } else { 0 }
    }
    let mut data = (from, Vec::with_capacity(32));
    // SAFETY: `step` expects exactly this pointer.
    unsafe { sys::_Unwind_Backtrace(step, (&raw mut data).cast()) };
    data.1
}

/// With its innermost node.
type Path = (Box<[Return]>, u32);

#[derive(Default)]
pub struct Paths {
    known: Map<u64, Vec<Path>>,
    count: usize,
}

/// Whether every return address is still in its place, which proves that this is the same path.
#[inline(always)]
fn is_on_stack(path: &[Return]) -> bool {
    // SAFETY: the first place is in the live frame of the hook. Each later one is read only once
    // the return address before it has matched, which shows that the frame that holds it is there.
    path.iter().all(|frame| unsafe { (frame.place as *const usize).read_volatile() } == frame.address)
}

impl Paths {
    /// The node of the present call path, if it has been seen before.
    #[inline(always)]
    pub fn recognise(&self, depth: usize, hook: u16) -> Option<u32> {
        let candidates = self.known.get(&mix(depth as u64, u64::from(hook) << 48))?;
        candidates
            .iter()
            .find(|(path, _)| path.first().is_some_and(|first| first.place == depth) && is_on_stack(path))
            .map(|(_, node)| *node)
    }

    pub fn remember(&mut self, depth: usize, hook: u16, path: Vec<Return>, node: u32) {
        // A signal frame keeps its return address elsewhere, and may lead onto another stack.
        let contiguous = path.windows(2).all(|pair| pair[1].place.wrapping_sub(pair[0].place) < 1 << 20);
        if !contiguous || path.first().is_none_or(|first| first.place != depth) || !is_on_stack(&path) {
            return;
        }
        if self.count >= PATHS {
            *self = Paths::default();
        }
        let candidates = self.known.entry(mix(depth as u64, u64::from(hook) << 48)).or_default();
        if candidates.len() >= CANDIDATES {
            candidates.remove(0);
        }
        candidates.push((path.into(), node));
        self.count += 1;
    }
}
