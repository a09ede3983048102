//! The course's words. A lesson's `word` line explains one before it is first used.

#[derive(Debug, PartialEq)]
pub struct Word {
    pub name: &'static str,
    pub meaning: &'static str,
}

macro_rules! words {
    ($($name:literal $meaning:literal)+) => { &[$(Word { name: $name, meaning: $meaning }),+] };
}

/// The words are listed in the order in which the course meets them.
pub static WORDS: &[Word] = words! {
    "driver" "NVIDIA's library beneath every framework. All GPU work is a call to it."
    "context" "A program's workspace on a GPU. It holds what is made in it."
    "stack" "A thread's pile of contexts: push adds one, pop takes one off. Work goes into the top one, called current."
    "buffer" "A piece of GPU memory, such as an array. alloc makes one, touch writes to it, and free gives it back."
    "owner" "The library or program that makes a call. It stands before the colon."
    "finding" "A fault that ctxtop has found. It is broken if a call has failed, a hazard if one may, and else a note."
    "primary" "The one context of each GPU that everybody can share. PyTorch, CuPy, JAX and Numba all use it."
    "reference" "An owner's claim on the primary: acquire takes one, release gives it back. Their number is the refcount."
    "reset" "Kills the primary at once, with all that is in it."
    "runtime" "A layer between frameworks and the driver. Its calls start with cuda, as in cudaMalloc."
    "kernel" "A function that runs on the GPU. To launch it is to run it."
    "module" "Kernels that have been loaded into one context. They run only there."
    "handle" "The number by which a program names a kernel, a buffer or anything else of the driver's."
    "bench" "Times small launches. bench start repeats that in the background, and bench spin keeps the GPU busy."
    "stream" "A queue of GPU work. Each runs in order, and different ones run side by side."
    "flags" "A context's settings, such as whether a thread sleeps or spins while it waits."
    "event" "A mark in a stream: record puts it there, and another stream can wait for it."
    "sync" "Waits until the GPU has finished the work that it was given."
    "capture" "Writes a stream's work into a graph, to be replayed many times. Nothing on that stream runs meanwhile."
    "scope" "A block that works on another GPU, as Python's with does: enter begins it, and leave ends it."
    "rank" "One process of a job that has several, usually one for each GPU."
    "fork" "Makes a child process that is a copy of this one."
    "handler" "A function that runs as the process exits. atexit registers one, and the newest runs first."
};

pub fn find(name: &str) -> Option<&'static Word> {
    WORDS.iter().find(|word| word.name.eq_ignore_ascii_case(name))
}
