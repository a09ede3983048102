//! A process's number.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cmp::Ordering;
use std::fmt;

/// The number, and which of a job's traces it is from. Only the number is ever shown or saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pid(pub u32, u32);

impl Pid {
    pub const fn new(number: u32) -> Pid {
        Pid(number, 0)
    }

    pub fn task(self) -> u32 {
        self.1
    }

    pub fn in_task(self, task: u32) -> Pid {
        Pid(self.0, task)
    }
}

impl Ord for Pid {
    fn cmp(&self, other: &Pid) -> Ordering {
        (self.1, self.0).cmp(&(other.1, other.0))
    }
}

impl PartialOrd for Pid {
    fn partial_cmp(&self, other: &Pid) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// JSON has the number alone. The past in memory has both.
impl Serialize for Pid {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { self.0.serialize(to) } else { (self.0, self.1).serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Pid {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Pid, D::Error> {
        if from.is_human_readable() {
            return u32::deserialize(from).map(Pid::new);
        }
        Deserialize::deserialize(from).map(|(number, task)| Pid(number, task))
    }
}
