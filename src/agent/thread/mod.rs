//! A thread's own state. `current` makes it, and lends it to one hook at a time.

pub mod current;
mod recorded;
mod repeats;
mod shortcut;
mod sites;
mod stack;
mod state;

pub use repeats::Repeat;
pub use sites::Frequent;
pub use state::Thread;
