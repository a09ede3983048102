//! Readings from NVML and from the benchmark.

use super::{Name, Pid};
use serde::{Deserialize, Serialize};

/// A value, or the reason why there is none.
pub type Reading<T> = Result<T, Name>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuSample {
    /// NVML's own number, which need not be any process's ordinal.
    pub index: u32,
    pub name: Name,
    pub uuid: Reading<Name>,
    pub memory: Reading<GpuMemory>,
    pub utilisation: Reading<u32>,
    pub processes: Reading<Vec<GpuProcess>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuMemory {
    pub used: u64,
    /// None where the driver counts it as used.
    pub reserved: Option<u64>,
    pub free: u64,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: Pid,
    pub bytes: Reading<u64>,
}

impl GpuProcess {
    pub fn bytes_of(listed: &[GpuProcess], pid: Pid) -> Reading<u64> {
        match listed.iter().find(|process| process.pid == pid) {
            Some(process) => process.bytes.clone(),
            None => Err("this pid is not listed (no context, or a container hides it)".into()),
        }
    }
}

impl GpuSample {
    pub fn bytes_of(&self, pid: Pid) -> Reading<u64> {
        GpuProcess::bytes_of(self.processes.as_ref().map_err(Name::clone)?, pid)
    }
}
