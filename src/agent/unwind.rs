//! Native call stacks. Unwinding takes microseconds, so each path is unwound once and then recognised.

use crate::hash::{Map, mix};
use crate::own_stack::OwnStack;
use crate::platform::hook_code::{self, Call};
use crate::platform::threads::{Return, walk_stack};
use crate::platform::{PAGE, memory};
use crate::python;
use crate::wire::MAX_NATIVE_FRAMES as MAX_FRAMES;

/// Paths that a thread remembers: for each depth and function, and in all.
const CANDIDATES: usize = 16;
const PATHS: usize = 1024;
const LARGEST_FRAME: usize = 1 << 20;

/// The callers of the current function whose return addresses lie at or above `from`. It stops at
/// the Python interpreter, whose own frames say more from there on.
pub fn callers(from: usize) -> Vec<Return> {
    let mut frames = Vec::with_capacity(32);
    walk_stack(&mut |frame| {
        if frame.place >= from {
            frames.push(frame);
        }
        frames.len() < MAX_FRAMES && !python::is_interpreter(frame.address)
    });
    frames
}

/// Whether a jump or an exception has left the hook that was entered at `outer`. Otherwise it is still
/// on the stack, or the stack cannot be read so far. `own_hooks` is 1 if the caller runs in a hook itself.
pub fn was_left(outer: usize, own_hooks: usize) -> bool {
    let mut hooks = 0;
    let mut passed = false;
    walk_stack(&mut |frame| {
        hooks += usize::from(hook_code::contains(frame.address));
        passed |= frame.place >= outer;
        hooks <= own_hooks
    });
    hooks <= own_hooks && passed
}

struct Path {
    frames: Box<[Return]>,
    /// That of the innermost frame.
    node: u32,
    /// It was taken on a coroutine's stack, which may have become smaller since.
    is_borrowed: bool,
}

impl Path {
    /// Whether every page that it lay on is still there.
    #[cold]
    fn is_mapped(&self, call: Call) -> bool {
        let last = self.frames.last().map_or(0, |frame| frame.place);
        ((call.depth() + 1).next_multiple_of(PAGE)..=last).step_by(PAGE).all(memory::is_writable)
    }

    #[inline(always)]
    fn is_taken_by(&self, call: Call) -> bool {
        // SAFETY: it lies on the thread's own stack, or has just been found to be mapped.
        (!self.is_borrowed || self.is_mapped(call)) && unsafe { is_on_stack(&self.frames, call) }
    }
}

#[derive(Default)]
pub struct Paths {
    known: Map<u64, Vec<Path>>,
    count: usize,
    own_stack: OwnStack,
}

/// Whether every return address is still in its place, which proves that this is the same path.
///
/// # Safety
/// Every place is mapped. One address that matches does not show this of the next, since a frame can vary in size.
#[inline(always)]
unsafe fn is_on_stack(path: &[Return], call: Call) -> bool {
    // SAFETY: as the caller promises.
    let is_in_place = |frame: &Return| unsafe { (frame.place as *const usize).read_volatile() } == frame.address;
    matches!(path.first(), Some(first) if first.place == call.depth()) && path.iter().all(is_in_place)
}

#[inline(always)]
fn key(call: Call) -> u64 {
    mix(call.depth() as u64, u64::from(call.hook()) << 48)
}

impl Paths {
    #[inline(always)]
    fn find(&self, call: Call) -> Option<&Path> {
        self.known.get(&key(call))?.iter().find(|path| path.is_taken_by(call))
    }

    /// The node of the present call path, if it has been seen before.
    #[inline(always)]
    pub fn recognise(&self, call: Call) -> Option<u32> {
        Some(self.find(call)?.node)
    }

    pub fn forget(&mut self) {
        self.known = Map::default();
        self.count = 0;
    }

    pub fn remember(&mut self, call: Call, frames: Vec<Return>, node: u32) {
        // A signal frame keeps its return address elsewhere, and may lead onto another stack.
        let contiguous = frames.windows(2).all(|pair| pair[1].place.wrapping_sub(pair[0].place) < LARGEST_FRAME);
        // SAFETY: the frames have just been unwound, so they are live.
        if !contiguous || !unsafe { is_on_stack(&frames, call) } {
            return;
        }
        if self.count >= PATHS {
            self.forget();
        }
        let is_borrowed = !self.own_stack.contains(call.depth());
        let candidates = self.known.entry(key(call)).or_default();
        if candidates.len() >= CANDIDATES {
            candidates.remove(0);
        }
        candidates.push(Path { frames: frames.into(), node, is_borrowed });
        self.count += 1;
    }
}
