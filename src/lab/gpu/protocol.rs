//! What ctxtop and its GPU worker say to each other: one line of JSON each way.

use super::Layout;
use crate::event::{CaptureState, Code, DeviceInfo, Handle, Op, Ordinal, Pid, Reading, Seen, Tid};
use crate::lab::bench::{Job, Measurement};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    /// The newest CUDA version that the driver supports.
    pub cuda: String,
    pub devices: Vec<DeviceInfo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// The worker or one of its forked children.
    pub pid: Option<Pid>,
    pub tid: Tid,
    pub command: Command,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Describe,
    FindLayout,
    Call(Op),
    ReadStack {
        whole: bool,
    },
    ReadPrimary {
        real: Ordinal,
        device: Ordinal,
    },
    ReadCapture(Handle),
    Measure(Job),
    Repeat(Option<Job>),
    Collect,
    /// Call `exit`, and go on serving from an exit handler that runs after CUDA's.
    Exit,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Refused(String),
    Machine(Machine),
    Layout(Layout),
    Called { made: Handle, result: Code },
    Seen(Vec<Seen>),
    Capture(CaptureState),
    Measured(Measurement),
    Collected(Vec<(Tid, Reading<Measurement>)>),
}

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(socket: UnixStream) -> Channel {
        Channel(BufReader::new(socket))
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    pub fn exchange(&mut self, request: &Request) -> io::Result<Reply> {
        self.send(request)?;
        self.receive()
    }

    pub fn close(&self) {
        let _ = self.0.get_ref().shutdown(std::net::Shutdown::Both);
    }
}
