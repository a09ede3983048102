//! What was read from outside, as events.

use crate::blame::{Blamer, Program, Stack};
use crate::capture::outside::{Look, Notebook, Sighted};
use crate::event::{Event, Name, Origin, Pid, Tid, What};
use std::collections::HashMap;
use std::sync::Arc;

/// Past this many stacks the cache starts over.
const REMEMBERED: usize = 4096;

/// Each stack is resolved once, so that a trace holds it once.
#[derive(Default)]
pub struct Looks(HashMap<(Pid, Name, Stack), Arc<Origin>>);

impl Looks {
    pub fn events(&mut self, pid: Pid, time: u64, look: Look, program: &Program, blamer: &mut Blamer) -> Vec<Event> {
        if self.0.len() >= REMEMBERED {
            self.0.clear();
        }
        let mut events = Vec::from_iter(look.rank.map(|rank| Event::about(pid, time, What::Ranked(rank))));
        for Sighted { tid, place, news } in look.sighted {
            let mut event = Event::new(pid, Tid(tid.unwrap_or(pid.0)), time, What::Wait(Box::new(news)));
            if let Some((call, mut stack)) = place {
                Notebook::default().learn(pid, &mut stack, blamer);
                let resolve =
                    |(_, call, stack): &(Pid, Name, Stack)| blamer.blame(program, call.clone(), stack).origin.into();
                event.origin = Some(self.0.entry((pid, call, stack)).or_insert_with_key(resolve).clone());
            }
            events.push(event);
        }
        events
    }
}
