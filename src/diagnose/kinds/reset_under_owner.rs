use super::Kind;
use crate::diagnose::losses::Losses;
use crate::diagnose::{Finding, Level};
use crate::event::Code;
use crate::world::{Context, Demise};

pub static KIND: Kind = Kind {
    name: "reset-under-owner",
    meaning: "The primary context is reset, or loses its last reference, while an owner has resources in it. The runtime quietly starts a new one, so the victim fails later, or reads garbage.",
    fix: "Remove the reset (cudaDeviceReset, numba's cuda.close), or give this work a process of its own.",
    errors: &[Code::INVALID_VALUE, Code::CONTEXT_IS_DESTROYED, Code::INVALID_HANDLE, Code::ILLEGAL_ADDRESS],
    detector: || Losses::detector(describe),
};

fn describe(context: &Context, whom: &str) -> Option<Finding> {
    let death = context.death.as_ref().filter(|death| death.theft.is_none())?;
    let by = death.by.as_ref()?;
    let finding = |deed: &str| {
        Finding::new(&KIND, Level::Hazard, Some(by), format!("{} {deed} the primary context {whom}.", by.owner()))
    };
    match death.how {
        Demise::Reset => Some(finding("reset")),
        Demise::LastRelease => Some(Finding {
            fix: "Whoever works in the primary must hold a reference of its own: retain it first, and release it only after freeing.".to_owned(),
            ..finding("released the last reference to, and so reset,")
        }),
        Demise::Destroy => None,
    }
}
