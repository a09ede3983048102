//! The kinds of fault, one file each.

mod context_displaced;
mod context_leak;
mod destroyed_under_owner;
mod flags_changed;
mod foreign_context;
mod fork_after_init;
mod late_teardown;
mod no_current_context;
mod other;
mod over_release;
mod reset_under_owner;
mod sticky_error;
mod stray_context;
mod unbalanced_stack;
mod wrong_device;

use super::{Detector, Fix};
use crate::event::Code;

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    /// What happens, in a sentence or two.
    pub meaning: &'static str,
    /// What a user sees, for the manual's table. Empty if it is no fault between owners.
    pub symptom: &'static str,
    pub fix: Fix,
    /// The errors that its victims see, most typical first.
    pub errors: &'static [Code],
    pub(super) detector: fn() -> Box<dyn Detector>,
}

impl PartialEq for Kind {
    fn eq(&self, other: &Kind) -> bool {
        self.name == other.name
    }
}

/// A failed call goes to the first kind that claims it, and of two kinds with one cause the first
/// speaks.
pub static KINDS: &[&Kind] = &[
    &fork_after_init::KIND,
    &late_teardown::KIND,
    &sticky_error::KIND,
    &reset_under_owner::KIND,
    &over_release::KIND,
    &destroyed_under_owner::KIND,
    &unbalanced_stack::KIND,
    &wrong_device::KIND,
    &context_displaced::KIND,
    &no_current_context::KIND,
    &foreign_context::KIND,
    &context_leak::KIND,
    &stray_context::KIND,
    &flags_changed::KIND,
    &other::INVALID_CALL,
    &other::UNEXPLAINED,
];
