//! From raw records to events, with owners and sites.

mod origins;
mod process;

use super::Sink;
use super::pump::Item;
use crate::blame::Blamer;
use crate::event::{Event, Name, Pid, What};
use process::Decoder;
use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(250);

pub fn run(backlog: &Receiver<(Pid, Item)>, mut sink: Sink) {
    let start = super::now();
    let mut blamer = Blamer::default();
    let mut decoders = HashMap::<Pid, Decoder>::new();
    let mut names = HashMap::<Pid, Name>::new();
    loop {
        let mut events = Vec::new();
        match backlog.recv_timeout(TICK) {
            Ok((pid, Item::Raw(raw))) => {
                if let Some(decoder) = decoders.get_mut(&pid) {
                    raw.into_iter().for_each(|raw| decoder.take(raw, &mut blamer));
                    decoder.release(&mut events);
                }
            }
            Ok((pid, item)) => {
                if let Some(old) = decoders.remove(&pid) {
                    old.finish(true, &mut events);
                }
                let inherited = |parent: Option<Pid>| {
                    [Some(pid), parent]
                        .into_iter()
                        .find_map(|pid| names.get(&pid?).cloned())
                        .unwrap_or_else(|| "python".into())
                };
                let what = match item {
                    Item::Found { parent, name, watch } => {
                        What::Process { parent, name: name.unwrap_or_else(|| inherited(parent)), watch }
                    }
                    Item::Tapped { parent, view } => {
                        let (decoder, announcement) = Decoder::new(pid, parent, view, start, inherited);
                        decoders.insert(pid, decoder);
                        announcement
                    }
                    Item::Event(what) => what,
                    Item::Raw(_) => continue,
                };
                match &what {
                    What::Process { name, .. } => drop(names.insert(pid, name.clone())),
                    _ => drop(names.remove(&pid)),
                }
                events.push(Event::about(pid, super::now().saturating_sub(start) / 1000, what));
            }
            Err(RecvTimeoutError::Timeout) => decoders.values_mut().for_each(|decoder| decoder.release(&mut events)),
            Err(RecvTimeoutError::Disconnected) => {
                decoders.into_values().for_each(|decoder| decoder.finish(false, &mut events));
                return sink(events);
            }
        }
        sink(events);
    }
}
