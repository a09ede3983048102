use crate::capture::{Capture, attach::Attachment};
use crate::diagnose::Study;
use crate::event::*;
use crate::lab::Lab;
use anyhow::Result;
pub struct Controls {
    pub pid: Pid,
    pub input: Option<std::process::ChildStdin>,
    pub started: bool,
}
pub enum Opening {
    Home,
    Script(crate::script::Script, Option<std::path::PathBuf>),
    Live(Controls),
    Replay { name: String, study: Box<Study>, warning: Option<String> },
}
pub struct Screen;
impl Screen {
    pub fn new(_: &str) -> Result<Screen> {
        todo!()
    }
    pub fn events(&self) -> impl FnMut(Vec<Event>) + Send + use<> {
        |_| {}
    }
    pub fn output(&self) -> impl Fn(Vec<u8>) -> bool + Send + use<> {
        |_| true
    }
    pub fn follow(self, _: Lab, _: Opening, _: Capture) -> Result<Study> {
        todo!()
    }
    pub fn inspect(self, _: Lab, _: Opening, _: fn(Pid) -> Result<Attachment>) -> Result<Option<(Pid, Attachment)>> {
        todo!()
    }
}
