//! Whether an address lies on the calling thread's own stack, which stays mapped for as long as the thread lives.
//! A coroutine's stack can be unmapped, and a smaller one put in its place.

use crate::platform::{PAGE, memory, threads};

/// No stack is searched further down than this.
const DEEPEST: usize = 64 << 20;

#[derive(Default)]
pub struct OwnStack {
    /// Every page from `lowest` up to `top` is part of it. Both are 0 until they are first needed.
    lowest: usize,
    top: usize,
}

impl OwnStack {
    /// A stack ends in a page that cannot be written, so an address is on it if no such page lies in between.
    pub fn contains(&mut self, address: usize) -> bool {
        if self.top == 0 {
            self.top = threads::stack_top();
            self.lowest = self.top & !(PAGE - 1);
        }
        if address > self.top || self.top - address > DEEPEST {
            return false;
        }
        while self.lowest > address && memory::is_writable(self.lowest - PAGE) {
            self.lowest -= PAGE;
        }
        self.lowest <= address
    }
}
