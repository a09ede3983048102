//! The past: events in packed chunks, each with the world as it was before them.

use super::World;
use crate::event::codec::{Packer, Table};
use crate::event::{Event, Origin};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// A chunk grows with the world, so that checkpoints stay a small share of the memory.
const CHUNK_EVENTS: RangeInclusive<usize> = 8192..=131_072;
/// Within that range, a chunk takes one event for this many bytes of its checkpoint.
const CHECKPOINT_BYTES_PER_EVENT: usize = 20;
/// Roughly what one origin takes in a chunk's table.
const ORIGIN_BYTES: usize = 32;

#[derive(Clone)]
struct Chunk {
    checkpoint: World,
    events: Packer,
    origins: Table<Origin>,
    capacity: u64,
    checkpoint_bytes: usize,
}

impl Chunk {
    fn after(world: &World, events: &RangeInclusive<usize>) -> Chunk {
        let checkpoint_bytes = world.weight();
        Chunk {
            checkpoint: world.clone(),
            events: Packer::default(),
            origins: Table::default(),
            capacity: (checkpoint_bytes / CHECKPOINT_BYTES_PER_EVENT).clamp(*events.start(), *events.end()) as u64,
            checkpoint_bytes,
        }
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        self.events.unpack(&self.origins)
    }

    fn bytes(&self) -> usize {
        self.checkpoint_bytes + self.events.bytes.capacity() + ORIGIN_BYTES * self.origins.values.len()
    }
}

/// The events that a history knew at one moment, to go through from their start on any thread.
pub struct Past(VecDeque<Arc<Chunk>>);

impl Past {
    pub fn start(&self) -> World {
        self.0.front().map(|chunk| chunk.checkpoint.clone()).unwrap_or_default()
    }

    pub fn events(&self) -> impl Iterator<Item = (u64, Event)> {
        self.0.iter().flat_map(|chunk| (chunk.checkpoint.events..).zip(chunk.events()))
    }
}

pub struct History {
    now: World,
    chunks: VecDeque<Arc<Chunk>>,
    budget: usize,
    chunk_events: RangeInclusive<usize>,
}

impl History {
    /// Once the past takes more than `budget` bytes, its oldest events are forgotten.
    pub fn new(budget: usize) -> History {
        History { now: World::default(), chunks: VecDeque::new(), budget, chunk_events: CHUNK_EVENTS }
    }

    /// For when nothing will seek. Checkpoints of a large world take far more memory than its events.
    pub fn with_few_checkpoints(budget: usize) -> History {
        History { chunk_events: budget / 100..=budget / 100, ..History::new(budget) }
    }

    pub fn past(&self) -> Past {
        Past(self.chunks.clone())
    }

    /// With a checkpoint every five events.
    #[cfg(test)]
    pub fn with_small_chunks() -> History {
        History { chunk_events: 5..=5, ..History::new(usize::MAX) }
    }

    #[cfg(test)]
    pub fn checkpoints(&self) -> usize {
        self.chunks.len()
    }

    pub fn now(&self) -> &World {
        &self.now
    }

    /// The index of the oldest event that is still known.
    pub fn start(&self) -> u64 {
        self.chunks.front().map_or(self.now.events, |chunk| chunk.checkpoint.events)
    }

    pub fn push(&mut self, event: &Event) {
        if self.budget > 0 {
            self.open_chunk();
        }
        if let Some(chunk) = self.chunks.back_mut().map(Arc::make_mut) {
            chunk.events.push(event, &mut chunk.origins);
        }
        self.now.apply(event);
    }

    fn open_chunk(&mut self) {
        match self.chunks.back_mut() {
            Some(last) if self.now.events - last.checkpoint.events < last.capacity => return,
            Some(last) => Arc::make_mut(last).events.bytes.shrink_to_fit(),
            None => {}
        }
        let mut total: usize = self.chunks.iter().map(|chunk| chunk.bytes()).sum();
        while total > self.budget
            && let Some(oldest) = self.chunks.pop_front()
        {
            total -= oldest.bytes();
        }
        self.chunks.push_back(Arc::new(Chunk::after(&self.now, &self.chunk_events)));
    }

    fn chunk_of(&self, index: u64) -> usize {
        self.chunks.partition_point(|chunk| chunk.checkpoint.events <= index).saturating_sub(1)
    }

    /// The world after the first `count` events, or the oldest that is known.
    pub fn world_after(&self, count: u64) -> World {
        let chunk = match self.chunks.get(self.chunk_of(count)) {
            Some(chunk) if count < self.now.events => chunk,
            _ => return self.now.clone(),
        };
        let mut world = chunk.checkpoint.clone();
        for event in chunk.events().take(count.saturating_sub(world.events) as usize) {
            world.apply(&event);
        }
        world
    }

    /// Events with their indexes, from `index` onwards.
    pub fn events_from(&self, index: u64) -> impl Iterator<Item = (u64, Event)> {
        let chunks = self.chunks.iter().skip(self.chunk_of(index));
        chunks.flat_map(|chunk| (chunk.checkpoint.events..).zip(chunk.events())).skip_while(move |(at, _)| *at < index)
    }

    /// Events before `index`, newest first, going back about `reach` events.
    pub fn events_before(&self, index: u64, reach: u64) -> impl Iterator<Item = (u64, Event)> {
        let chunks = self.chunks.iter().take(self.chunk_of(index) + 1).skip(self.chunk_of(index.saturating_sub(reach)));
        chunks.rev().flat_map(move |chunk| {
            (chunk.checkpoint.events..index).zip(chunk.events()).collect::<Vec<_>>().into_iter().rev()
        })
    }
}
