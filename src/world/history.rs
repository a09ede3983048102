//! The past: events in packed chunks, each with the world as it was before them.

use super::World;
use crate::event::codec::{self, Packer, Table};
use crate::event::{Event, Origin};
use std::collections::VecDeque;

/// A chunk grows with the world, so that checkpoints stay a small share of the memory.
const CHUNK_EVENTS: (usize, usize) = (8192, 131_072);

struct Chunk {
    checkpoint: World,
    events: Packer,
    origins: Table<Origin>,
    capacity: u64,
    checkpoint_bytes: usize,
}

impl Chunk {
    fn after(world: &World) -> Chunk {
        let checkpoint_bytes = world.weight();
        Chunk {
            checkpoint: world.clone(),
            events: Packer::default(),
            origins: Table::default(),
            capacity: (checkpoint_bytes / 20).clamp(CHUNK_EVENTS.0, CHUNK_EVENTS.1) as u64,
            checkpoint_bytes,
        }
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        codec::unpack(&self.events.bytes, &self.origins.values).map_while(Result::ok)
    }

    fn bytes(&self) -> usize {
        self.checkpoint_bytes + self.events.bytes.capacity() + 32 * self.origins.values.len()
    }
}

pub struct History {
    now: World,
    chunks: VecDeque<Chunk>,
    budget: usize,
}

impl History {
    /// Once the past takes more than `budget` bytes, its oldest events are forgotten.
    pub fn new(budget: usize) -> History {
        History { now: World::default(), chunks: VecDeque::new(), budget }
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
        if let Some(chunk) = self.chunks.back_mut() {
            chunk.events.push(event, &mut chunk.origins);
        }
        self.now.apply(event);
    }

    fn open_chunk(&mut self) {
        match self.chunks.back_mut() {
            Some(last) if self.now.events - last.checkpoint.events < last.capacity => return,
            Some(last) => last.events.bytes.shrink_to_fit(),
            None => {}
        }
        let mut total: usize = self.chunks.iter().map(Chunk::bytes).sum();
        while total > self.budget {
            total -= self.chunks.pop_front().map_or(total, |oldest| oldest.bytes());
        }
        self.chunks.push_back(Chunk::after(&self.now));
    }

    fn chunk_of(&self, index: u64) -> usize {
        self.chunks.partition_point(|chunk| chunk.checkpoint.events <= index).saturating_sub(1)
    }

    /// The world after the first `count` events, or the oldest that is known.
    pub fn world_after(&self, count: u64) -> World {
        let Some(chunk) = self.chunks.get(self.chunk_of(count)).filter(|_| count < self.now.events) else {
            return self.now.clone();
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

    /// Events before `index` that pass `keep`, newest first, going back about `reach` events.
    pub fn events_before(
        &self,
        index: u64,
        reach: u64,
        keep: impl Fn(&Event) -> bool,
    ) -> impl Iterator<Item = (u64, Event)> {
        self.chunks
            .iter()
            .take(self.chunk_of(index) + 1)
            .skip(self.chunk_of(index.saturating_sub(reach)))
            .rev()
            .flat_map(move |chunk| {
                let events = (chunk.checkpoint.events..index).zip(chunk.events());
                events.filter(|(_, event)| keep(event)).collect::<Vec<_>>().into_iter().rev()
            })
    }
}
