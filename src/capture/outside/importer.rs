//! The Python stack of the thread that is loading a library, read while its auditor waits.

use super::memory::Remote;
use super::python::Interpreter;
use crate::blame::PythonFrame;
use crate::capture::procfs;
use crate::event::Pid;

const ATTEMPTS: usize = 10;
const RECVFROM: &str = "45";

/// One process's interpreter, once it has been found.
#[derive(Default)]
pub struct PythonStack(Option<Interpreter>);

impl PythonStack {
    /// Empty unless it is clear which thread that is.
    pub fn read(&mut self, pid: Pid) -> Vec<PythonFrame> {
        let Some(memory) = Remote::open(pid) else { return Vec::new() };
        if self.0.is_none() {
            self.0 = Interpreter::find(pid, &memory, &procfs::mappings(pid));
        }
        let mut threads = self.0.as_ref().map_or(Vec::new(), |python| python.threads(&memory, 0, &[], true));
        if threads.len() > 1 {
            let waiting = receivers(pid);
            threads.retain(|thread| waiting.contains(&thread.tid));
        }
        threads.first().map_or(Vec::new(), |thread| thread.frames.clone())
    }
}

/// The threads that wait for ctxtop's answer, as the process itself numbers them.
fn receivers(pid: Pid) -> Vec<u32> {
    let mut tids = Vec::new();
    // It may have woken us before it began to wait.
    for _ in 0..ATTEMPTS {
        tids.extend(procfs::threads(pid).filter(|tid| is_receiving(pid, *tid)));
        if !tids.is_empty() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
    tids.into_iter().map(|tid| procfs::own_tid(pid, tid)).collect()
}

/// Whether a thread waits for a packet with no room for its bytes, as only the auditor does.
fn is_receiving(pid: Pid, tid: u32) -> bool {
    let call = procfs::read(pid, &format!("task/{tid}/syscall"));
    matches!(call.split(' ').collect::<Vec<_>>()[..], [RECVFROM, _, "0x0", "0x0", ..])
}
