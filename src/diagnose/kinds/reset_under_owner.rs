use super::Kind;
use crate::diagnose::losses::Losses;
use crate::diagnose::{Change, Finding, Fix, Level};
use crate::event::Code;
use crate::world::{Context, Death, KilledBy};

pub static KIND: Kind = Kind {
    name: "reset-under-owner",
    meaning: "The primary context is reset, or loses its last reference, while an owner has resources in it. The runtime quietly starts a new one, so the victim fails later, or reads garbage.",
    harm: "lost",
    symptom: "\"invalid argument\" from a tensor that worked, \"context is destroyed\", or silently wrong numbers",
    fix: Fix {
        advice: "Remove the reset (cudaDeviceReset, numba's cuda.close), or give this work a process of its own.",
        changes: &[(Change::DropCause, "drop the reset")],
    },
    errors: &[Code::INVALID_VALUE, Code::CONTEXT_IS_DESTROYED, Code::INVALID_HANDLE, Code::ILLEGAL_ADDRESS],
    example: "",
    detector: || Losses::detector(describe),
};

static LAST_RELEASE: Fix = Fix {
    advice: "Whoever works in the primary must hold a reference of its own: retain it first, and release it only after freeing.",
    changes: &[(Change::TakeOwnReferences, "every owner takes a reference of its own")],
};

fn describe(context: &Context, whom: &str) -> Option<Finding> {
    let Some(Death { how, by: Some(by), over_release: None }) = &context.death else { return None };
    let (deed, fix) = match how {
        KilledBy::Reset => ("reset", &KIND.fix),
        KilledBy::LastRelease => ("released the last reference to, and so reset,", &LAST_RELEASE),
        KilledBy::Destroy => return None,
    };
    let summary = format!("{} {deed} the primary context {whom}.", by.owner());
    Some(Finding { fix, ..Finding::new(&KIND, Level::Hazard, Some(by), summary) })
}
