//! A hooked call: its arguments, and the way on to the driver.

use super::{ABSENT, Frame, INTEGER_REGISTERS, TARGETS, Target, UNKNOWN_WORDS, ctxtop_forward};
use crate::platform::threads::Return;
use crate::platform::{PAGE, memory};
use crate::wire::{Site, Source};
use std::hint::select_unpredictable;
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

/// A hooked call in progress. Only the entry code makes one, and it must not outlive that call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    frame: *const Frame,
    target: &'static Target,
}

impl Call {
    /// Makes the call. For the driver and the runtime, only `record::gate` uses this.
    ///
    /// The commonest sorts of function are called from here, with no loop and no jump.
    #[inline(always)]
    pub fn forward(self) -> u32 {
        type Six = extern "C" fn(u64, u64, u64, u64, u64, u64) -> u32;
        type Eleven = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
        let real = self.target.real.load(Relaxed);
        let words = self.target.stack_words.load(Relaxed);
        // SAFETY: the frame is live, and the real function gets exactly the arguments that the program gave it. One
        // whose stack words are known takes only integers.
        unsafe {
            let [a, b, c, d, e, f] = (*self.frame).integers;
            match words {
                0 => std::mem::transmute::<usize, Six>(real)(a, b, c, d, e, f),
                5 => {
                    // Word by word, as they have just been written. A wider read would have to wait for them.
                    let stack = self.stack_arguments() as *const u64;
                    let [g, h, i, j, k] = std::array::from_fn(|at| stack.add(at).read_volatile());
                    std::mem::transmute::<usize, Eleven>(real)(a, b, c, d, e, f, g, h, i, j, k)
                }
                UNKNOWN_WORDS => ctxtop_forward(self.frame, real, self.words_before_stack_end().into()),
                _ => ctxtop_forward(self.frame, real, words.into()),
            }
        }
    }

    /// A coroutine's stack can end just above its first frame.
    #[cold]
    fn words_before_stack_end(self) -> u8 {
        let page_end = (self.depth() + 1).next_multiple_of(PAGE);
        let in_page = (page_end - self.depth()) / size_of::<u64>() - 1;
        if in_page < UNKNOWN_WORDS.into() && !memory::is_writable(page_end) { in_page as u8 } else { UNKNOWN_WORDS }
    }

    /// An argument that the function is known to have, or else 0.
    #[inline(always)]
    pub fn arg(self, at: usize) -> u64 {
        let Some(word) = at.checked_sub(INTEGER_REGISTERS) else {
            // SAFETY: the frame is live.
            return unsafe { (*self.frame).integers[at] };
        };
        let words = self.target.stack_words.load(Relaxed);
        if word >= words.into() || words == UNKNOWN_WORDS {
            return 0;
        }
        // SAFETY: the caller has put that many words above the frame.
        unsafe { *(&raw const (*self.frame).stack).cast::<u64>().add(word) }
    }

    /// One of the arguments at `Handler::positions`.
    #[inline(always)]
    pub fn chosen(self, which: usize) -> u64 {
        let word = self.target.words[which].load(Relaxed);
        // SAFETY: `arm` has stored the place in the frame of an argument that the function has, or else 0.
        let value = unsafe { *self.frame.cast::<u64>().add(usize::from(word & !ABSENT)) };
        select_unpredictable(word == ABSENT, 0, value)
    }

    #[inline(always)]
    pub fn offset(self) -> u64 {
        self.target.offset.load(Relaxed).into()
    }

    #[inline(always)]
    pub fn is_per_thread(self) -> bool {
        self.target.is_per_thread.load(Relaxed)
    }

    /// Where a structure lies that is passed by value.
    pub fn stack_arguments(self) -> u64 {
        self.frame as u64 + offset_of!(Frame, stack) as u64
    }

    /// Where on the stack the return address is. With the stack above, it tells call paths apart.
    #[inline(always)]
    pub fn depth(self) -> usize {
        self.frame as usize + offset_of!(Frame, return_address)
    }

    /// The frame that has made the call.
    pub fn caller(self) -> Return {
        // SAFETY: the frame is live.
        Return { address: unsafe { (*self.frame).return_address } as usize, place: self.depth() }
    }

    /// This call as made from `site`.
    #[inline(always)]
    pub fn at(self, site: Site) -> Source {
        Source { hook: self.hook(), site }
    }

    #[inline(always)]
    pub fn hook(self) -> u16 {
        ((std::ptr::from_ref(self.target).addr() - TARGETS.as_ptr().addr()) / size_of::<Target>()) as u16
    }
}
