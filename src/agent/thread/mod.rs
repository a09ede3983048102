//! A thread's own state. `current` makes it, and lends it to one hook at a time.

pub mod current;
mod frequent;
mod recorded;
mod repeats;
mod shortcut;
mod sites;
mod stack;
mod state;

pub use frequent::Frequent;
pub use repeats::Repeat;
pub use state::Thread;
