//! Threads that were already in the driver when we attached. They passed no hook, so their stacks are read from outside.

use super::memory::Remote;
use super::unwind::{Frame, Stopped, Unwinder};
use crate::capture::procfs::{self, Mapping};
use crate::capture::region::View;
use crate::event::Pid;
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

pub const DRIVER: &str = "libcuda.so";
/// A thread must be in the same call at two looks that are this far apart.
const CONFIRMATION: Duration = Duration::from_millis(20);
/// A spinning thread can be caught where no table describes it.
const ATTEMPTS: usize = 4;
/// A thread that sleeps in the driver has one of its addresses among this many words of its stack.
const NEAR_WORDS: usize = 256;

/// Stops a thread for a moment, without changing what its system call returns. None if it could not be stopped.
pub type Stop = Box<dyn FnMut(u32) -> Option<Stopped> + Send>;

#[derive(Clone, PartialEq)]
pub struct Call {
    /// The id is the one in the process's own PID namespace.
    pub tid: u32,
    pub name: Option<String>,
    /// The frames that led into the driver are listed innermost first.
    pub callers: Vec<NativeCaller>,
}

#[derive(Clone, PartialEq)]
pub struct NativeCaller {
    pub address: u64,
    /// The path of the library or program that holds the address.
    pub object: Vec<u8>,
    /// The address within that file.
    pub position: u32,
}

impl NativeCaller {
    fn of(frame: &Frame<'_>) -> NativeCaller {
        let object = frame.mapping.path.as_os_str().as_bytes().to_vec();
        NativeCaller { address: frame.address, object, position: frame.position }
    }
}

/// What one look at a thread's stack showed.
enum Whereabouts {
    /// The thread could not be stopped, or its stack could not be followed.
    Unknown,
    /// The thread is in no call from before the attach. It may have ended, or the agent may know it by now.
    Elsewhere,
    In(Call),
}

pub struct Earlier {
    pid: Pid,
    stop: Stop,
    unwinder: Unwinder,
    /// The key is the thread's id in our PID namespace.
    pub calls: BTreeMap<u32, Call>,
}

pub fn driver_code(mappings: &[Mapping]) -> Vec<Range<u64>> {
    mappings.iter().filter(|it| it.executable && it.is_named(DRIVER)).map(|it| it.range.clone()).collect()
}

/// Whether a thread is worth stopping. Where the kernel does not say what it is in, each one is.
fn may_be_in_driver(pid: Pid, tid: u32, memory: &Remote, driver: &[Range<u64>]) -> bool {
    let line = procfs::read(pid, &format!("task/{tid}/syscall"));
    let Some(pointer) = line.split_whitespace().nth_back(1).and_then(|word| word.strip_prefix("0x")) else {
        return true;
    };
    let words = memory.words(u64::from_str_radix(pointer, 16).unwrap_or(0), NEAR_WORDS);
    words.iter().any(|word| driver.iter().any(|code| code.contains(word)))
}

fn is_system(frame: &Frame<'_>) -> bool {
    ["libc.so", "libc-", "libpthread", "ld-", "[vdso]"].iter().any(|name| frame.mapping.is_named(name))
}

impl Earlier {
    /// Returns None if no thread is in the driver.
    pub fn find(pid: Pid, view: &View, stop: Stop) -> Option<Earlier> {
        let memory = Remote::open(pid)?;
        let mappings = procfs::mappings(pid);
        let mut earlier = Earlier { pid, stop, unwinder: Unwinder::default(), calls: BTreeMap::new() };
        let driver = driver_code(&mappings);
        for tid in procfs::threads(pid) {
            let is_ours = procfs::read(pid, &format!("task/{tid}/comm")).starts_with(crate::event::wire::AGENT_PREFIX);
            if !is_ours
                && may_be_in_driver(pid, tid, &memory, &driver)
                && let Whereabouts::In(call) = earlier.look_at(tid, view, &memory, &mappings)
            {
                earlier.calls.insert(tid, call);
            }
        }
        if !earlier.calls.is_empty() {
            std::thread::sleep(CONFIRMATION);
            earlier.take_ended(view);
        }
        (!earlier.calls.is_empty()).then_some(earlier)
    }

    fn look_at(&mut self, tid: u32, view: &View, memory: &Remote, mappings: &[Mapping]) -> Whereabouts {
        let own_tid = procfs::own_tid(self.pid, tid);
        if view.has_thread(own_tid) || !procfs::path(self.pid, &format!("task/{tid}")).exists() {
            return Whereabouts::Elsewhere;
        }
        for _ in 0..ATTEMPTS {
            let Some(stopped) = (self.stop)(tid) else { return Whereabouts::Unknown };
            let frames = self.unwinder.frames(memory, mappings, &stopped);
            // The outermost frame in the driver is the function that the program called.
            let entry = frames.iter().rposition(|frame| frame.mapping.is_named(DRIVER));
            let callers = &frames[entry.map_or(0, |entry| entry + 1)..];
            let is_cut_short = frames.last().is_none_or(|last| last.function.is_none());
            if callers.iter().all(is_system) && is_cut_short {
                continue;
            }
            // The driver's own threads have no other caller than the C library.
            if callers.iter().all(is_system) {
                return Whereabouts::Elsewhere;
            }
            let Some(entry) = entry else { return Whereabouts::Elsewhere };
            let name = frames[entry].function.and_then(|start| view.function_at(start));
            let callers = callers.iter().map(NativeCaller::of).collect();
            // The thread may have returned and passed a hook while its stack was being read.
            if view.has_thread(own_tid) {
                return Whereabouts::Elsewhere;
            }
            return Whereabouts::In(Call { tid: own_tid, name, callers });
        }
        Whereabouts::Unknown
    }

    /// Looks again, and gives up the calls that have returned.
    pub fn take_ended(&mut self, view: &View) -> Vec<Call> {
        let Some(memory) = Remote::open(self.pid) else { return Vec::new() };
        let mappings = procfs::mappings(self.pid);
        let mut ended = Vec::new();
        for (tid, call) in self.calls.clone() {
            let has_ended = match self.look_at(tid, view, &memory, &mappings) {
                Whereabouts::Unknown => false,
                Whereabouts::Elsewhere => true,
                Whereabouts::In(now) => now != call,
            };
            // A process that is being killed was in its calls to the end.
            if has_ended && !procfs::mappings(self.pid).is_empty() {
                ended.extend(self.calls.remove(&tid));
            }
        }
        ended
    }
}
