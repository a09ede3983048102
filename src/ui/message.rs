//! What other threads send to the screen's thread.

use crate::capture::attach::Attachment;
use crate::capture::procfs::Description;
use crate::diagnose::Finding;
use crate::event::{Event, GpuSample, Name, Pid, Reading};
use crate::lab::{BenchView, Check, Measurement, RunsOn, StepResult};
use crate::script::Script;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

pub enum Message {
    Input(crossterm::event::Event, Handling),
    Signal(i32),
    /// The terminal has gone.
    Terminate,
    Gpu(Reading<GpuSample>, Descriptions),
    DriverUsers(Descriptions),
    Edited(Result<()>),
    Lab(u64, Reply),
    /// What the benchmark with this id has measured beside a program, or why it has stopped.
    Beside(u64, Result<Vec<Measurement>, String>),
    Events(Vec<Event>),
    Output(Vec<u8>),
    Attached(Pid, Result<Attachment>),
    Extracted(Result<Script>),
}

/// No more input is read until this is dropped, so that an editor gets the keys that are meant for it.
pub struct Handling(#[expect(dead_code, reason = "it only has to be dropped")] pub Sender<()>);

pub type Descriptions = BTreeMap<Pid, Description>;

/// What the thread that runs a script has to say.
pub enum Reply {
    Opened(RunsOn),
    Ran(Box<Ran>),
    Measured(Vec<(Name, Reading<Measurement>)>),
    Failed(String),
}

/// What one press of the space bar ran: a step, with the lines around it.
#[derive(Default)]
pub struct Ran {
    pub events: Vec<Event>,
    pub step: Option<StepResult>,
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    pub benches: Vec<BenchView>,
    /// What the backend said to the question that came before the step.
    pub answer: Option<String>,
    /// Why the script cannot go on.
    pub stopped: Option<String>,
}
