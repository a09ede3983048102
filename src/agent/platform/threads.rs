//! The calling thread: its identity, its stack, and what must not happen to it inside the agent.

use super::libc::{self, PthreadMutex, Sigset, Timespec};
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_uint, c_void};

pub fn tid() -> u32 {
    // SAFETY: gettid takes no arguments. Older C libraries have no function for it.
    unsafe { libc::syscall(libc::SYS_GETTID) as u32 }
}

/// Tells this thread from all other live ones, with no call.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer: usize;
    // SAFETY: the ABI puts the thread pointer's own value at fs:0.
    unsafe { std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly, preserves_flags)) };
    pointer
}

/// An address above every frame on the calling thread's own stack, and in the same mapping.
pub fn stack_top() -> usize {
    // The kernel leaves its random bytes on the main thread's stack. Any other thread's descriptor lies on its own.
    if tid() == std::process::id() { libc::getauxval(libc::AT_RANDOM) } else { thread_pointer() }
}

/// Starts a thread that nobody joins, and returns whether that has worked.
pub fn spawn(body: extern "C" fn(usize) -> usize) -> bool {
    let mut thread = 0;
    // SAFETY: null stands for the default attributes, and the thread is detached only if it was made.
    unsafe { libc::pthread_create(&mut thread, std::ptr::null(), body, 0) == 0 && libc::pthread_detach(thread) == 0 }
}

pub fn name() -> [u64; 2] {
    let mut name = [0u64; 2];
    // SAFETY: it writes sixteen bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

pub fn set_name(name: &CStr) {
    // SAFETY: it reads a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Lets other threads run. From the hundredth `attempt` on, it sleeps for about a tenth of a millisecond.
pub fn give_way(attempt: u32) {
    let _errno = Errno::keep();
    if attempt < 100 {
        libc::sched_yield();
        return;
    }
    sleep(50_000);
}

/// The time must be under a second. A signal cuts it short.
pub fn sleep(nanoseconds: u64) {
    let _errno = Errno::keep();
    // SAFETY: it only reads the time. Unlike the C library's function, this is no cancellation point.
    unsafe { libc::syscall(libc::SYS_NANOSLEEP, &Timespec { seconds: 0, nanoseconds }, 0usize) };
}

/// Puts `errno` back as it was when this was made.
pub struct Errno(c_int);

impl Errno {
    pub(super) fn now() -> c_int {
        // SAFETY: the pointer is this thread's own `errno`.
        unsafe { *libc::__errno_location() }
    }

    pub fn keep() -> Errno {
        Errno(Errno::now())
    }
}

impl Drop for Errno {
    fn drop(&mut self) {
        // SAFETY: the pointer is this thread's own `errno`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// While this lives, the thread runs no signal handler and cannot be cancelled, and `errno` is kept.
///
/// Code that allocates, opens a file or takes a mutex needs it: a handler could call the driver again,
/// or jump away. It costs two system calls, so the usual paths do none of those things.
pub struct Uninterrupted {
    signals: Sigset,
    cancel_state: c_int,
    _errno: Errno,
}

impl Uninterrupted {
    pub fn begin() -> Uninterrupted {
        let mut guard = Uninterrupted { signals: Sigset::default(), cancel_state: 0, _errno: Errno::keep() };
        let mut blocked = Sigset::default();
        libc::sigfillset(&mut blocked);
        // These cannot wait: if one is raised while it is blocked, the process is killed.
        for signal in [libc::SIGILL, libc::SIGTRAP, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV, libc::SIGSYS] {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, Some(&mut guard.signals));
        libc::pthread_setcancelstate(libc::PTHREAD_CANCEL_DISABLE, &mut guard.cancel_state);
        guard
    }
}

impl Drop for Uninterrupted {
    fn drop(&mut self) {
        libc::pthread_setcancelstate(self.cancel_state, &mut 0);
        libc::pthread_sigmask(libc::SIG_SETMASK, &self.signals, None);
    }
}

/// One pointer for each thread. A loaded library's thread-local would take its room from the program's heap.
pub struct Key(c_uint);

impl Key {
    /// `destructor` gets a thread's pointer as that thread ends, and again if it sets one anew.
    pub fn create(destructor: unsafe extern "C" fn(*mut c_void)) -> Option<Key> {
        let mut key = 0;
        (libc::pthread_key_create(&mut key, destructor) == 0).then_some(Key(key))
    }

    pub fn get(&self) -> *mut c_void {
        libc::pthread_getspecific(self.0)
    }

    /// Returns whether there was room for it.
    ///
    /// # Safety
    /// `value` is what the destructor expects.
    pub unsafe fn set(&self, value: *mut c_void) -> bool {
        // SAFETY: as the caller promises.
        unsafe { libc::pthread_setspecific(self.0, value) == 0 }
    }
}

/// A mutex that can be held across a fork, and waited for with a limit.
pub struct TimedMutex(UnsafeCell<PthreadMutex>);

// SAFETY: the cell holds a pthread mutex, which is made for sharing.
unsafe impl Sync for TimedMutex {}

impl TimedMutex {
    pub const fn new() -> TimedMutex {
        TimedMutex(UnsafeCell::new(PthreadMutex { state: [0; 4], kind: 0, spins: 0, list: [0; 2] }))
    }

    pub fn lock(&self) {
        // SAFETY: it is a valid mutex.
        unsafe { libc::pthread_mutex_lock(self.0.get()) };
    }

    /// Returns whether it was taken in time.
    pub fn lock_within(&self, nanoseconds: u64) -> bool {
        let mut now = Timespec::default();
        libc::clock_gettime(libc::CLOCK_REALTIME, &mut now);
        let later = now.nanoseconds + nanoseconds;
        let deadline = Timespec { seconds: now.seconds + later / 1_000_000_000, nanoseconds: later % 1_000_000_000 };
        // SAFETY: it is a valid mutex.
        unsafe { libc::pthread_mutex_timedlock(self.0.get(), &deadline) == 0 }
    }

    /// # Safety
    /// This thread holds it, or is the copy in a child of the thread that did.
    pub unsafe fn unlock(&self) {
        // SAFETY: as the caller promises.
        unsafe { libc::pthread_mutex_unlock(self.0.get()) };
    }
}

/// A return address, and where on the stack it lies.
#[derive(Clone, Copy)]
pub struct Return {
    pub address: usize,
    pub place: usize,
}

/// Gives `visit` each frame of this thread's stack, innermost first, until it returns false.
pub fn walk_stack(mut visit: &mut dyn FnMut(Return) -> bool) {
    extern "C" fn step(context: *mut c_void, data: *mut c_void) -> c_int {
        // SAFETY: the unwinder's context is valid during the callback, and `data` is the closure below.
        let (visit, address, above) = unsafe {
            let visit = &mut *data.cast::<&mut dyn FnMut(Return) -> bool>();
            (visit, libc::_Unwind_GetIP(context), libc::_Unwind_GetCFA(context))
        };
        let goes_on = address == 0 || visit(Return { address, place: above.wrapping_sub(size_of::<usize>()) });
        if goes_on { libc::URC_NO_REASON } else { libc::URC_END_OF_STACK }
    }
    // SAFETY: `step` expects exactly this pointer.
    unsafe { libc::_Unwind_Backtrace(step, (&raw mut visit).cast()) };
}
