//! Green contexts, whose streams a sync of their device's primary context waits for too.

use super::Streams;
use crate::platform::threads::Uninterrupted;
use crate::session::lock;
use std::sync::atomic::Ordering::Relaxed;

/// Past this many, new ones are taken for contexts of their own.
const MOST: usize = 1024;

#[derive(Clone, Copy)]
pub struct Green {
    handle: u64,
    /// The handle by which it is made current. Until the program asks for that, its own stands in.
    pub context: u64,
    pub device: u32,
}

impl Streams {
    pub fn green_made(&self, handle: u64, device: u32) {
        let _guard = Uninterrupted::begin();
        let mut greens = lock(&self.greens);
        if greens.len() < MOST && greens.try_reserve(1).is_ok() {
            greens.push(Green { handle, context: handle, device });
        }
    }

    /// The program has asked for the handle that makes a green context current.
    pub fn green_named(&self, handle: u64, context: u64) {
        let _guard = Uninterrupted::begin();
        for green in lock(&self.greens).iter_mut().filter(|green| green.handle == handle) {
            green.context = context;
        }
        for slot in self.region.used_streams() {
            let _ = slot.context.compare_exchange(handle, context, Relaxed, Relaxed);
        }
    }

    pub fn green_destroyed(&self, handle: u64) {
        let _guard = Uninterrupted::begin();
        lock(&self.greens).retain(|green| green.handle != handle);
    }

    /// The green context with either of its two handles. The caller must be `Uninterrupted`.
    pub(super) fn green(&self, handle: u64) -> Option<Green> {
        lock(&self.greens).iter().find(|green| green.handle == handle || green.context == handle).copied()
    }
}
