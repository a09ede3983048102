use super::Kind;
use crate::diagnose::losses::Losses;
use crate::diagnose::{Finding, Level};
use crate::event::Code;
use crate::world::{Context, Demise};

pub static KIND: Kind = Kind {
    name: "destroyed-under-owner",
    meaning: "A created context is destroyed while an owner has resources in it, or has it current on another thread. The failure may wait until exit.",
    fix: "Use the primary context instead of creating one. If it must be private, pop it after each use, so that nobody moves in, and destroy it last.",
    errors: &[Code::CONTEXT_IS_DESTROYED, Code::INVALID_VALUE, Code::INVALID_HANDLE, Code::INVALID_CONTEXT],
    detector: || Losses::detector(describe),
};

fn describe(context: &Context, whom: &str) -> Option<Finding> {
    let by = context.death.as_ref().filter(|death| death.how == Demise::Destroy)?.by.as_ref()?;
    let which = match context.maker() {
        Some(maker) if maker == by.owner() => "its own context".to_owned(),
        Some(maker) => format!("{maker}'s context"),
        None => "a context".to_owned(),
    };
    Some(Finding::new(&KIND, Level::Hazard, Some(by), format!("{} destroyed {which} {whom}.", by.owner())))
}
