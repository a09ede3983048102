//! Which function each hook stands for.

use crate::calls::{self, Row};
use crate::platform::hook_code::{self, Handler};
use crate::wire::MAX_HOOKS;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static HOOKS: [OnceLock<(String, &Row)>; MAX_HOOKS] = [const { OnceLock::new() }; MAX_HOOKS];
static EXPORTS: [AtomicUsize; MAX_HOOKS] = [const { AtomicUsize::new(0) }; MAX_HOOKS];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Takes a new hook for a function of this name.
pub fn take(name: &str) -> Option<u16> {
    let hook = COUNT.fetch_add(1, Relaxed);
    HOOKS.get(hook)?.set((name.to_owned(), calls::find(name).unwrap_or(&calls::UNLISTED))).ok()?;
    Some(hook as u16)
}

/// Leads a hook to `real` through `handler`, and returns the address to call instead.
///
/// # Safety
/// `real` is the function whose name the hook has, and `export` its symbol's address.
pub unsafe fn arm(hook: u16, export: usize, real: usize, mut handler: Handler) -> Option<usize> {
    EXPORTS[usize::from(hook)].store(export, Relaxed);
    handler.is_per_thread = calls::is_per_thread(&HOOKS[usize::from(hook)].get()?.0);
    // SAFETY: the row is held to the function's declaration by a test.
    unsafe { hook_code::arm(hook, real, row(hook).integer_args(), handler) }
}

pub fn export(hook: u16) -> usize {
    EXPORTS[usize::from(hook)].load(Relaxed)
}

pub fn row(hook: u16) -> &'static Row {
    match HOOKS[usize::from(hook)].get() {
        Some((_, row)) => row,
        None => &calls::UNLISTED,
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    HOOKS.iter().map_while(|hook| Some(hook.get()?.0.as_str()))
}

pub fn find(name: &str) -> Option<u16> {
    Some(names().position(|other| other == name)? as u16)
}

/// The driver's own function. 0 if there is none.
pub fn real(name: &str) -> usize {
    find(name).map_or(0, hook_code::real)
}
