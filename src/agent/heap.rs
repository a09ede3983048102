//! The agent's own heap. The program's may be full, or locked by the code that a signal interrupted.
//!
//! It never waits for long, so a fork or a jump that leaves one of its locks held only costs memory.

use crate::platform::{PAGE, memory};
use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

const SMALLEST: usize = 16;
/// A larger block is a mapping of its own.
const LARGEST: usize = 2 * PAGE;
/// Smaller blocks are cut from mappings of this size.
const SLAB: usize = 4 * PAGE;
const RESERVE_BYTES: usize = 1 << 20;
/// A list's lock is given up on after this many attempts.
const SPINS: u32 = 1000;

#[repr(C, align(4096))]
struct Reserve([u8; RESERVE_BYTES]);

/// For when the kernel gives no more. Until then it is not resident.
static mut RESERVE: Reserve = Reserve([0; RESERVE_BYTES]);
static RESERVE_USED: AtomicUsize = AtomicUsize::new(0);

/// Free blocks of one size. Each starts with the address of the next.
struct FreeList {
    busy: AtomicBool,
    first: AtomicPtr<u8>,
}

/// By the size's power of two.
static FREE: [FreeList; LARGEST.ilog2() as usize + 1] =
    [const { FreeList { busy: AtomicBool::new(false), first: AtomicPtr::new(null_mut()) } }; _];

impl FreeList {
    fn try_lock(&self) -> bool {
        for _ in 0..SPINS {
            if !self.busy.swap(true, Acquire) {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }

    fn pop(&self) -> Option<*mut u8> {
        if !self.try_lock() {
            return None;
        }
        let block = self.first.load(Relaxed);
        if !block.is_null() {
            // SAFETY: `push` wrote the next block's address there.
            self.first.store(unsafe { *block.cast() }, Relaxed);
        }
        self.busy.store(false, Release);
        (!block.is_null()).then_some(block)
    }

    /// # Safety
    /// `block` is of this list's size, and nothing uses it.
    unsafe fn push(&self, block: *mut u8) {
        if self.try_lock() {
            // SAFETY: as the caller promises.
            unsafe { *block.cast() = self.first.load(Relaxed) };
            self.first.store(block, Relaxed);
            self.busy.store(false, Release);
        }
    }
}

fn reserve_start() -> *mut u8 {
    (&raw mut RESERVE).cast()
}

fn pages(size: usize) -> Option<*mut u8> {
    if let Some(mapped) = memory::map(size) {
        return Some(mapped);
    }
    let size = size.next_multiple_of(PAGE);
    let grown = |used: usize| (used + size <= RESERVE_BYTES).then_some(used + size);
    Some(reserve_start().wrapping_add(RESERVE_USED.fetch_update(Relaxed, Relaxed, grown).ok()?))
}

/// Whether so little is left that no new work may start which allocates. What has started can finish.
pub fn is_low() -> bool {
    RESERVE_USED.load(Relaxed) > RESERVE_BYTES / 4
}

fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(SMALLEST)
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: each block has one user, and is aligned to its size or a page, which is more than any of our types needs.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if block_size(layout) > LARGEST {
            return pages(layout.size()).unwrap_or(null_mut());
        }
        let size = block_size(layout).next_power_of_two();
        let list = &FREE[size.ilog2() as usize];
        if let Some(block) = list.pop() {
            return block;
        }
        let Some(slab) = pages(SLAB) else { return null_mut() };
        for offset in (size..SLAB).step_by(size) {
            // SAFETY: the slab is new, and only its first block is handed out.
            unsafe { list.push(slab.add(offset)) };
        }
        slab
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let in_reserve = block.addr().wrapping_sub(reserve_start().addr()) < RESERVE_BYTES;
        // SAFETY: `alloc` made the block for the same layout, and the caller is done with it.
        unsafe {
            if block_size(layout) <= LARGEST {
                FREE[block_size(layout).next_power_of_two().ilog2() as usize].push(block);
            } else if !in_reserve {
                memory::unmap(block, layout.size());
            }
        }
    }
}
