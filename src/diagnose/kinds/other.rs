//! Failures that are no fault between contexts. They are shown, and never pinned on a neighbour.

use super::Kind;
use crate::diagnose::{Detector, Finding, Level, Moment};
use crate::world::rules::Reason;
use crate::world::why;

pub static INVALID_CALL: Kind = Kind {
    name: "invalid-call",
    meaning: "A call failed because of its own arguments, such as a freed buffer or a size that does not fit. No context is at fault.",
    fix: "Check the arguments of the failed call.",
    errors: &[],
    detector: || Box::new(InvalidCall),
};

pub static UNEXPLAINED: Kind = Kind {
    name: "unexplained",
    meaning: "A call failed, and nothing that ctxtop saw of contexts, stacks and resources explains it.",
    fix: "Look the error up in the documentation of the failed call.",
    errors: &[],
    detector: || Box::new(Unexplained),
};

struct InvalidCall;
struct Unexplained;

impl Detector for InvalidCall {
    fn blame(&self, moment: &Moment<'_>, reason: Option<&Reason>) -> Option<Finding> {
        let finding = |cause| {
            Finding::new(
                &INVALID_CALL,
                Level::Note,
                cause,
                reason.map_or_else(String::new, |reason| why::failure(moment.process, reason)),
            )
        };
        Some(match reason? {
            Reason::Freed(resource) => finding(resource.freed.as_ref()).made(Some(&resource.made)),
            Reason::DeadContext(_) | Reason::Lost(_) => return None,
            _ => finding(Some(moment.mark)),
        })
    }
}

impl Detector for Unexplained {
    fn blame(&self, moment: &Moment<'_>, _reason: Option<&Reason>) -> Option<Finding> {
        let Moment { process, mark, .. } = *moment;
        let blind = if process.is_complete() { "" } else { " Some of what came before it was not seen." };
        let summary = format!(
            "{}'s {} gave {}, and the state of the contexts does not explain it.{blind}",
            mark.owner(),
            mark.origin.call,
            mark.result
        );
        Some(Finding::new(&UNEXPLAINED, Level::Note, None, summary))
    }
}
