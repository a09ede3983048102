//! Whether the variables that choose GPUs have changed between CUDA's start and the first context.

use crate::platform::threads::Uninterrupted;
use crate::session::lock;
use crate::thread::Thread;
use crate::wire::{Record, UNKNOWN, VARIABLES, kind};
use crate::writer::Lane;
use std::ffi::OsString;
use std::sync::Mutex;

/// What the driver has read, until the first context is made. A fork may inherit its lock, so nobody waits for that.
static AT_START: Mutex<Option<[Option<OsString>; VARIABLES.len()]>> = Mutex::new(None);

pub fn remember() {
    let _guard = Uninterrupted::begin();
    if let Ok(mut at_start) = AT_START.try_lock() {
        *at_start = Some(VARIABLES.map(std::env::var_os));
    }
}

/// `made` is the record of a call that has made or retained a context. The caller must be `Uninterrupted`.
pub fn compare(thread: &mut Thread, made: &Record) {
    let Some(at_start) = AT_START.try_lock().ok().and_then(|mut at_start| at_start.take()) else { return };
    for (at, (name, was)) in (0..).zip(VARIABLES.into_iter().zip(at_start)) {
        let now = std::env::var_os(name);
        if now != was {
            let place = |value: OsString| lock(&thread.session.interner).text(value.as_encoded_bytes()).into();
            let values = [at, was.map_or(UNKNOWN, place), now.map_or(UNKNOWN, place)];
            thread.record(
                Lane::Lifecycle,
                Record { hook: made.hook, site: made.site, ..Record::new(kind::VARIABLE, &values) },
            );
        }
    }
}
