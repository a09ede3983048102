//! Native call stacks. Unwinding takes microseconds, so each path is unwound once and then recognised.

use crate::hash::{Map, mix};
use crate::platform::hook_code::{self, Call};
use crate::platform::threads::{Return, walk_stack};
use crate::python;

const MAX_FRAMES: usize = 96;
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
    let (mut hooks, mut passed) = (0, false);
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
}

#[derive(Default)]
pub struct Paths {
    known: Map<u64, Vec<Path>>,
    count: usize,
}

/// Whether every return address is still in its place, which proves that this is the same path.
#[inline(always)]
fn is_on_stack(path: &[Return], call: Call) -> bool {
    // SAFETY: the first place is in the live frame of the hook. Each later one is read only once
    // the return address before it has matched, which shows that the frame that holds it is there.
    let is_in_place = |frame: &Return| unsafe { (frame.place as *const usize).read_volatile() } == frame.address;
    matches!(path.first(), Some(first) if first.place == call.depth()) && path.iter().all(is_in_place)
}

/// The innermost frames of a path: each one's distance from the hook, and the low half of its return address.
/// Six reach from the driver through the runtime and nvcc's stubs to the line that launches.
#[derive(Clone, Copy, Default)]
pub struct Nearest {
    distances: [u16; 6],
    addresses: [u32; 6],
}

impl Nearest {
    #[inline(always)]
    pub fn is_on_stack(&self, call: Call) -> bool {
        self.distances.iter().zip(self.addresses).all(|(&distance, address)| {
            // SAFETY: as for a whole path, whose first frames these are.
            unsafe { ((call.depth() + distance as usize) as *const u32).read_volatile() == address }
        })
    }
}

#[inline(always)]
fn key(call: Call) -> u64 {
    mix(call.depth() as u64, u64::from(call.hook()) << 48)
}

impl Paths {
    #[inline(always)]
    fn find(&self, call: Call) -> Option<&Path> {
        self.known.get(&key(call))?.iter().find(|path| is_on_stack(&path.frames, call))
    }

    /// The node of the present call path, if it has been seen before.
    #[inline(always)]
    pub fn recognise(&self, call: Call) -> Option<u32> {
        Some(self.find(call)?.node)
    }

    pub fn nearest(&self, call: Call) -> Option<Nearest> {
        let frames = &self.find(call)?.frames;
        // One that lies too far away is left out, with those beyond it.
        let near = |at: usize| {
            frames.get(at).filter(|frame| frame.place - call.depth() <= u16::MAX.into()).unwrap_or(&frames[0])
        };
        Some(Nearest {
            distances: std::array::from_fn(|at| (near(at).place - call.depth()) as u16),
            addresses: std::array::from_fn(|at| near(at).address as u32),
        })
    }

    pub fn remember(&mut self, call: Call, frames: Vec<Return>, node: u32) {
        // A signal frame keeps its return address elsewhere, and may lead onto another stack.
        let contiguous = frames.windows(2).all(|pair| pair[1].place.wrapping_sub(pair[0].place) < LARGEST_FRAME);
        if !contiguous || !is_on_stack(&frames, call) {
            return;
        }
        if self.count >= PATHS {
            *self = Paths::default();
        }
        let candidates = self.known.entry(key(call)).or_default();
        if candidates.len() >= CANDIDATES {
            candidates.remove(0);
        }
        candidates.push(Path { frames: frames.into(), node });
        self.count += 1;
    }
}
