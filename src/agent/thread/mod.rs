//! A thread's own state. `current` makes it, and lends it to one hook at a time.

pub mod current;
mod pace;
mod recorded;
mod shortcut;
mod sites;
mod stack;
mod state;

pub use state::Thread;
