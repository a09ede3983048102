//! Failures that are no fault between contexts. They are shown, and never pinned on a neighbour.

use super::Kind;
use crate::diagnose::{Detector, Finding, Fix, Level, Moment};
use crate::event::{Op, ResourceKind};
use crate::world::rules::Reason;
use crate::world::why;

pub static INVALID_CALL: Kind = Kind {
    name: "invalid-call",
    meaning: "A call failed because of its own arguments, such as a null handle or a size that does not fit. No context is at fault.",
    harm: "refused",
    symptom: "",
    fix: Fix { advice: "Check the arguments of the failed call.", changes: &[] },
    errors: &[],
    example: "",
    detector: || Box::new(InvalidCall),
};

pub static UNEXPLAINED: Kind = Kind {
    name: "unexplained",
    meaning: "A call failed, and nothing that ctxtop saw of contexts, stacks and resources explains it.",
    harm: "failed",
    symptom: "",
    fix: Fix { advice: "Look the error up in the documentation of the failed call.", changes: &[] },
    errors: &[],
    example: "",
    detector: || Box::new(Unexplained),
};

struct InvalidCall;
struct Unexplained;

impl Detector for InvalidCall {
    fn blame(&self, moment: &Moment<'_>, reason: Option<&Reason>) -> Option<Finding> {
        let reason = reason?;
        let made = match reason {
            Reason::Registered(earlier) => Some(&earlier.made),
            Reason::DeadContext(_) | Reason::Lost(_) => return None,
            _ => None,
        };
        let summary = why::failure(moment.process, reason);
        Some(Finding::new(&INVALID_CALL, Level::Note, Some(moment.mark), summary).made(made))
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
        let import = match *moment.op {
            Op::Make { kind: ResourceKind::Imported | ResourceKind::Event, within, .. } if !within.is_null() => {
                Some(within)
            }
            _ => None,
        };
        Some(Finding { import, ..Finding::new(&UNEXPLAINED, Level::Note, None, summary) })
    }
}
