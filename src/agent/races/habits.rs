//! Which of its pointers a kernel or a graph writes through, as far as that has been measured.

use super::changes::Change;
use crate::hash::{Map, mix};
use crate::wire::{Access, Extent, Naming};

/// So many first launches are measured, whatever their shape.
const FIRST_LAUNCHES: u32 = 4;
/// Up to so many, a launch with a new shape is measured too.
const NEW_SHAPES: u32 = 16;
/// The same while nothing has been seen to change, as when fresh memory is filled with zeros.
const NEW_SHAPES_WITHOUT_WRITES: u32 = 256;
/// The same for a launch in which other pointers are equal than ever before, as when it first works in place.
const NEW_PATTERNS: u32 = 32;
/// A change that starts within this many bytes of a pointer is taken to start there. The first elements may be written
/// with the values that they had.
const NEAR: u64 = 256;

/// A word among a launch's arguments that lies in device memory.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub address: u64,
    /// Which word it is. That is the same from one launch to the next.
    pub slot: u32,
    pub naming: Naming,
}

/// All of a launch's pointers to one address. Which of them a change came through cannot be told.
pub struct Group {
    pub address: u64,
    /// Its first slot, and how many there are.
    key: u64,
    /// Where its slots lie in the launch's sorted pointers.
    pointers: std::ops::Range<usize>,
}

/// A launch, as far as habits go.
pub struct Launch {
    pointers: Vec<Pointer>,
    /// By address.
    pub groups: Vec<Group>,
    /// The hash of which pointers are equal.
    pattern: u64,
    /// The same, with the grid and every argument that is no pointer. Launches of one shape write alike.
    shape: u64,
}

fn key(first_slot: u32, count: usize) -> u64 {
    u64::from(first_slot) << 32 | count as u64
}

impl Launch {
    /// `scalars` is the hash of all that is no pointer.
    pub fn new(mut pointers: Vec<Pointer>, scalars: u64) -> Launch {
        pointers.sort_unstable_by_key(|pointer| (pointer.address, pointer.slot));
        let mut groups = Vec::new();
        let mut pattern = 0u64;
        let mut start = 0;
        for equal in pointers.chunk_by(|a, b| a.address == b.address) {
            let key = key(equal[0].slot, equal.len());
            pattern = pattern.wrapping_add(mix(0, key));
            groups.push(Group { address: equal[0].address, key, pointers: start..start + equal.len() });
            start += equal.len();
        }
        Launch { pointers, groups, pattern, shape: mix(pattern, scalars) }
    }
}

/// How often a change was seen to start at a pointer, and how often further on.
#[derive(Clone, Copy, Default)]
struct Writes {
    at_start: u32,
    elsewhere: u32,
}

#[derive(Default)]
pub struct Habits {
    /// How many launches have been measured, or were meant to be.
    attempts: u32,
    /// It has not finished in time, or takes the host's memory, so it may be waiting for somebody.
    pub may_wait: bool,
    /// By a group's key.
    writes: Map<u64, Writes>,
    /// The hashes of the shapes and the patterns that have been measured.
    measured: Map<u64, ()>,
    /// By the hash of a shape and a group's key.
    changes: Map<u64, Change>,
}

/// The surest of the ways in which these pointers are named.
fn naming_of(pointers: &[Pointer]) -> Naming {
    pointers.iter().map(|pointer| pointer.naming).min_by_key(|naming| *naming as u8).unwrap_or(Naming::Doubtful)
}

fn write_of(address: u64, naming: Naming, change: Change) -> Access {
    let start = address + change.start;
    let run = change.run.map(|run| Extent { start, bytes: run.end - change.start, stride: run.stride });
    if change.start >= NEAR {
        let extent = run.or(Some(Extent { start, bytes: 1, stride: 1 }));
        return Access { address, writes: true, naming: Naming::Displaced, extent };
    }
    // A word through which memory has changed is no padding.
    let naming = if naming == Naming::Doubtful { Naming::Embedded } else { naming };
    Access { address, writes: true, naming, extent: run }
}

impl Habits {
    /// Whether all that it writes is taken for reads, since no launch could be measured.
    pub fn is_unmeasured(&self, launch: &Launch) -> bool {
        self.measured.is_empty() && !launch.groups.is_empty()
    }

    pub fn wants_measuring(&self, launch: &Launch) -> bool {
        let new_shapes = if self.writes.is_empty() { NEW_SHAPES_WITHOUT_WRITES } else { NEW_SHAPES };
        let is_wanted = self.attempts < FIRST_LAUNCHES
            || self.attempts < new_shapes && !self.measured.contains_key(&launch.shape)
            || self.attempts < NEW_PATTERNS && !self.measured.contains_key(&launch.pattern);
        is_wanted && !self.may_wait && !launch.groups.is_empty()
    }

    /// `changes` has one entry for each group, or none if the measurement was spoilt.
    pub fn learn(&mut self, launch: &Launch, changes: &[Option<Change>]) {
        self.attempts += 1;
        if !changes.is_empty() {
            self.measured.extend([(launch.shape, ()), (launch.pattern, ())]);
        }
        for (group, change) in launch.groups.iter().zip(changes) {
            let Some(change) = change else { continue };
            let writes = self.writes.entry(group.key).or_default();
            writes.at_start += u32::from(change.start < NEAR);
            writes.elsewhere += u32::from(change.start >= NEAR);
            self.changes.insert(mix(launch.shape, group.key), *change);
        }
    }

    /// What a group is taken to do where this launch was not seen to change it.
    fn usual_access(&self, launch: &Launch, group: &Group) -> Access {
        let pointers = &launch.pointers[group.pointers.clone()];
        let naming = naming_of(pointers);
        let read = Access { address: group.address, writes: false, naming, extent: None };
        let unknown = Access { naming: Naming::Doubtful, ..read };
        if let Some(change) = self.changes.get(&mix(launch.shape, group.key)) {
            // Where a kernel writes away from its pointer, the place may depend on data that is not in its shape.
            return if change.start < NEAR { write_of(group.address, naming, *change) } else { unknown };
        }
        let alone = || pointers.iter().find_map(|pointer| self.writes.get(&key(pointer.slot, 1)));
        match self.writes.get(&group.key).or_else(alone) {
            None => read,
            Some(writes) if writes.at_start > writes.elsewhere && naming != Naming::Doubtful => {
                Access { writes: true, ..read }
            }
            Some(_) => unknown,
        }
    }

    /// `changes` is as for `learn`, and is empty too if this launch was not measured.
    pub fn accesses(&self, launch: &Launch, changes: &[Option<Change>]) -> Vec<Access> {
        let mut accesses = Vec::new();
        for (at, group) in launch.groups.iter().enumerate() {
            accesses.push(match changes.get(at) {
                Some(Some(change)) => {
                    write_of(group.address, naming_of(&launch.pointers[group.pointers.clone()]), *change)
                }
                _ => self.usual_access(launch, group),
            });
        }
        accesses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT_START: Option<Change> = Some(Change { start: 0, run: None });

    fn launch(addresses: &[u64], scalars: u64) -> Launch {
        let pointer = |(slot, address): (u32, &u64)| Pointer { address: *address, slot, naming: Naming::Whole };
        Launch::new((0..).zip(addresses).map(pointer).collect(), scalars)
    }

    fn written(habits: &Habits, launch: &Launch) -> Vec<u64> {
        habits.accesses(launch, &[]).iter().filter(|access| access.writes).map(|access| access.address).collect()
    }

    #[test]
    fn a_write_is_remembered_for_its_argument_and_not_for_its_address() {
        let mut habits = Habits::default();
        habits.learn(&launch(&[0x1000, 0x2000], 1), &[AT_START, None]);
        assert_eq!(written(&habits, &launch(&[0x9000, 0x1000], 2)), [0x9000]);
        assert_eq!(written(&habits, &launch(&[0x5000, 0x5000], 2)), [0x5000]);
    }

    #[test]
    fn a_launch_in_place_says_nothing_of_either_argument_and_the_first_other_one_is_measured() {
        let mut habits = Habits::default();
        for scalars in 0..u64::from(NEW_SHAPES) {
            habits.learn(&launch(&[0x1000, 0x1000], scalars), &[AT_START]);
        }
        assert!(!habits.wants_measuring(&launch(&[0x3000, 0x3000], 99)));
        assert!(habits.wants_measuring(&launch(&[0x1000, 0x2000], 0)));
        assert_eq!(written(&habits, &launch(&[0x1000, 0x2000], 0)), []);
    }

    #[test]
    fn a_kernel_that_writes_at_an_offset_is_not_taken_to_write_at_its_pointer() {
        let mut habits = Habits::default();
        habits.learn(&launch(&[0x1000], 0), &[AT_START]);
        habits.learn(&launch(&[0x1000], 512), &[Some(Change { start: 512, run: None })]);
        let writes = |offset| written(&habits, &launch(&[0x1000], offset)).len();
        assert_eq!([writes(0), writes(512), writes(1024)], [1, 0, 0]);
    }
}
