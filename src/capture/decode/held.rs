//! Keeps a measured launch in its place.
//!
//! While the agent measures a launch it waits for the device, and other threads then learn that work has finished
//! which would still be running had the program run alone. So their records are held back until that launch's own.

use crate::event::wire::{News, Record};

/// Records are let go after this many nanoseconds, or once there are this many. The launch then takes a later place,
/// which is still before it has returned.
const PATIENCE: u64 = 10_000_000_000;
const MOST: usize = 100_000;

#[derive(Default)]
pub struct Held {
    /// The thread whose launch is being measured, and since when.
    measuring: Option<(u32, u64)>,
    records: Vec<Record<'static>>,
}

impl Held {
    /// Returns the record unless it has to wait.
    pub fn pass(&mut self, record: Record<'static>) -> Option<Record<'static>> {
        match self.measuring {
            Some((tid, _)) if tid != record.tid => {
                self.records.push(record);
                return None;
            }
            _ if record.news == News::WorkBegins => self.measuring = Some((record.tid, record.time)),
            _ if record.news == News::WorkEnds => self.measuring = None,
            _ => {}
        }
        Some(record)
    }

    /// The records that need not wait any longer, at this time. Each must be passed again.
    pub fn due(&mut self, now: u64) -> Vec<Record<'static>> {
        let waits = self.measuring.is_some_and(|(_, since)| now.saturating_sub(since) < PATIENCE);
        if waits && self.records.len() < MOST {
            return Vec::new();
        }
        self.measuring = None;
        std::mem::take(&mut self.records)
    }
}
