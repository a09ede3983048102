//! The Python stack of the thread that is loading a library, read while its auditor waits.

use super::memory::Remote;
use super::python::Interpreter;
use super::subject::python_stack;
use crate::capture::procfs;
use crate::event::Pid;

const ATTEMPTS: usize = 10;
const RECVFROM: &str = "45";

/// One process's interpreter, once it has been found.
#[derive(Default)]
pub struct PythonStack(Option<Interpreter>);

impl PythonStack {
    /// Empty unless it is clear which thread that is.
    pub fn read(&mut self, pid: Pid) -> Vec<(String, String, u32)> {
        let Some(memory) = Remote::open(pid) else { return Vec::new() };
        if self.0.is_none() {
            self.0 = Interpreter::find(pid, &memory, &procfs::mappings(pid));
        }
        let mut threads = self.0.as_ref().map_or(Vec::new(), |python| python.threads(&memory, 0, &[], true));
        for _ in 0..ATTEMPTS {
            // It may have woken us before it began to wait.
            if threads.len() < 2 || threads.iter().any(|thread| is_receiving(pid, thread.tid)) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        if threads.len() > 1 {
            threads.retain(|thread| is_receiving(pid, thread.tid));
        }
        threads.first().map_or(Vec::new(), |thread| python_stack(&thread.frames))
    }
}

/// Whether a thread waits for a datagram with no room for its bytes, as only the auditor does.
fn is_receiving(pid: Pid, tid: u32) -> bool {
    let call = procfs::read(pid, &format!("task/{tid}/syscall"));
    matches!(call.split(' ').collect::<Vec<_>>()[..], [RECVFROM, _, "0x0", "0x0", ..])
}
