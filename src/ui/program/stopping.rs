//! The threads that are stopped before a call, and what the user decides for them.

use super::{Moment, Program, Source};
use crate::referee::{Held, Referee, Stop};
use anyhow::{Context, Result};

/// What the screen remembers about stopping.
pub struct Stopping {
    /// The mode that is on or, while stopping is off, the one that was on last.
    pub mode: Stop,
    /// The index of the event with which the chosen thread was stopped.
    chosen: Option<u64>,
}

impl Stopping {
    pub fn new(source: &Source) -> Stopping {
        let mode = match source {
            Source::Live(controls) => controls.referee.stop(),
            Source::Trace { .. } => None,
        };
        Stopping { mode: mode.unwrap_or(Stop::Harm), chosen: None }
    }
}

impl Program {
    fn referee(&mut self) -> Result<&mut Referee> {
        match &mut self.source {
            Source::Live(controls) => Ok(&mut controls.referee),
            Source::Trace { .. } => anyhow::bail!("a trace cannot be stopped"),
        }
    }

    /// Returns the mode of stopping, if that is on.
    pub fn stop(&self) -> Option<Stop> {
        self.controls()?.referee.stop()
    }

    /// Returns every stopped thread, oldest first.
    pub fn held(&self) -> &[Held] {
        self.controls().map_or(&[], |controls| controls.referee.held())
    }

    /// Returns the place of the chosen thread among the stopped ones.
    pub fn held_position(&self) -> Option<usize> {
        self.held().iter().position(|held| Some(held.call.index) == self.stopping.chosen)
    }

    pub fn chosen_held(&self) -> Option<&Held> {
        self.held().get(self.held_position()?)
    }

    /// Returns the call whose outcome the picture shows, which it does only for the present of that call's process.
    pub fn foreseen(&self) -> Option<&Held> {
        self.chosen_held().filter(|held| matches!(self.moment, Moment::Now) && Some(held.call.pid) == self.pid())
    }

    /// Shows a stopped thread: its process, as it is now.
    fn show_held(&mut self, position: usize) {
        let call = self.held().get(position).map(|held| held.call.clone());
        self.stopping.chosen = call.as_ref().map(|call| call.index);
        if let Some(call) = call {
            self.chosen = Some(call.pid);
            self.moment = Moment::Now;
        }
    }

    /// Shows the oldest stopped thread, unless the chosen one is still stopped. Says whether it has turned to one.
    pub fn follow_held(&mut self) -> bool {
        if self.held_position().is_some() {
            return false;
        }
        self.show_held(0);
        self.stopping.chosen.is_some()
    }

    pub fn choose_next_held(&mut self) {
        if let Some(position) = self.held_position() {
            self.show_held((position + 1) % self.held().len());
        }
    }

    pub fn make_call(&mut self) -> Result<()> {
        let position = self.held_position().context("no thread is stopped")?;
        self.referee()?.make(position);
        self.moment = Moment::Now;
        self.follow_held();
        Ok(())
    }

    pub fn skip_call(&mut self) -> Result<()> {
        let position = self.held_position().context("no thread is stopped")?;
        self.referee()?.skip(position)?;
        self.moment = Moment::Now;
        self.follow_held();
        Ok(())
    }

    /// Turning it off lets every stopped thread make its call.
    pub fn set_stop(&mut self, stop: Option<Stop>) {
        if let Ok(referee) = self.referee() {
            referee.set_stop(stop);
        }
        self.stopping.mode = stop.unwrap_or(self.stopping.mode);
        self.follow_held();
    }
}
