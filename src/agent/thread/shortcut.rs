//! Finds a busy thread's state by its thread pointer. Asking the C library costs a call, which between
//! two launches has gone cold, and static TLS is not ours to use up.

use super::state::Thread;
use crate::platform::threads::thread_pointer;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Only the thread whose pointer is `user` touches `state`. Another that hashes here does without.
struct Bucket {
    user: AtomicUsize,
    state: AtomicPtr<Thread>,
}

static BUCKETS: [Bucket; 64] =
    [const { Bucket { user: AtomicUsize::new(0), state: AtomicPtr::new(std::ptr::null_mut()) } }; 64];

#[inline(always)]
fn own_bucket() -> (usize, &'static Bucket) {
    let pointer = thread_pointer();
    (pointer, &BUCKETS[pointer.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58])
}

/// What this thread has set, or null. After a fork it may be a vanished thread's, of the parent's session.
#[inline(always)]
pub fn get() -> *mut Thread {
    let (pointer, bucket) = own_bucket();
    if bucket.user.load(Relaxed) == pointer { bucket.state.load(Relaxed) } else { std::ptr::null_mut() }
}

pub fn set(state: *mut Thread) {
    let (pointer, bucket) = own_bucket();
    if bucket.user.load(Relaxed) == pointer || bucket.user.compare_exchange(0, pointer, Acquire, Relaxed).is_ok() {
        bucket.state.store(state, Relaxed);
    }
}

/// A thread calls this before its state is freed, since a later thread can get the same pointer.
pub fn clear() {
    let (pointer, bucket) = own_bucket();
    if bucket.user.load(Relaxed) == pointer {
        bucket.state.store(std::ptr::null_mut(), Relaxed);
        bucket.user.store(0, Release);
    }
}
