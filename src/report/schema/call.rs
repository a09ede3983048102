//! A driver call, as it appears throughout the report.

use crate::event::{self, Name, Origin, Pid, Tid};
use crate::world::Mark;
use serde::Serialize;
use std::sync::Arc;

#[derive(Serialize)]
pub struct Call {
    call: Name,
    result: String,
    owner: Option<Name>,
    driver_says: Option<Name>,
    test: Option<Arc<String>>,
    pid: Pid,
    tid: Tid,
    #[serde(flatten)]
    site: Site,
    basis: &'static str,
    frames: Vec<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
}

impl Call {
    /// The cause of a finding about a pool as a whole, which has an owner and no line.
    pub fn of_pool(mark: &Mark) -> Call {
        let reason = Some("the finding is about the whole pool, and no single line is known");
        Call { owner: Some(mark.owner().clone()), reason, ..Call::of(mark) }
    }

    pub fn of(mark: &Mark) -> Call {
        let origin = &mark.origin;
        let has_stack = !origin.frames.is_empty();
        let reason = match origin.site() {
            Some(_) => None,
            None if has_stack => {
                Some("the stack has no line of the user's own code, or that code was built without -g")
            }
            None => Some("no call stack was recorded"),
        };
        Call {
            call: origin.call.clone(),
            result: mark.result.to_string(),
            owner: has_stack.then(|| mark.owner().clone()),
            driver_says: origin.driver_says.clone(),
            test: mark.test.clone(),
            pid: mark.pid,
            tid: mark.tid,
            site: Site::of(origin),
            basis: line_basis(origin),
            frames: origin.frames.iter().map(|frame| Frame::of(frame)).collect(),
            reason,
        }
    }
}

/// The line of the user's own code that led to a call.
#[derive(Default, Serialize)]
pub struct Site {
    file: Option<Name>,
    line: Option<u32>,
}

impl Site {
    pub fn of(origin: &Origin) -> Site {
        match origin.site() {
            Some(frame) => Site { file: frame.file.clone(), line: frame.line },
            None => Site::default(),
        }
    }
}

/// Says whether a call's line was on its own stack, or was inferred.
pub fn line_basis(origin: &Origin) -> &'static str {
    if origin.caller.inferred { "inferred" } else { "measured" }
}

#[derive(Serialize)]
struct Frame {
    function: Option<Name>,
    file: Option<Name>,
    line: Option<u32>,
    module: Option<Name>,
    source: Option<Name>,
    user: bool,
}

impl Frame {
    fn of(frame: &event::Frame) -> Frame {
        let event::Frame { function, file, line, module, source, user } = frame.clone();
        Frame { function, file, line, module, source, user }
    }
}
