//! NVML: each device's memory, utilisation and processes. A missing reading carries its reason.

use crate::event::{GpuMemory, GpuProcess, GpuSample, Name, Pid, Reading};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use std::sync::LazyLock;
use std::time::Duration;

pub const INTERVAL: Duration = Duration::from_secs(1);

static NVML: LazyLock<Reading<Nvml>> = LazyLock::new(|| Nvml::init().map_err(reason));

fn reason(error: NvmlError) -> Name {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => "libnvidia-ml.so.1 was not found".into(),
        NvmlError::DriverNotLoaded => "the NVIDIA kernel driver is not loaded".into(),
        NvmlError::LibRmVersionMismatch => "driver and library versions differ: reboot after a driver upgrade".into(),
        NvmlError::NotSupported => "not supported here (WSL, MIG or unified memory)".into(),
        NvmlError::NoPermission => "no permission to read it".into(),
        NvmlError::GpuLost => "the GPU has fallen off the bus".into(),
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => {
            "this driver's NVML is too old to report it".into()
        }
        other => other.to_string().into(),
    }
}

fn nvml() -> Reading<&'static Nvml> {
    NVML.as_ref().map_err(Name::clone)
}

/// How many devices NVML lists. Like every call here, it can block for seconds.
pub fn count() -> Reading<u32> {
    match nvml()?.device_count().map_err(reason)? {
        0 => Err("NVML lists no GPU".into()),
        count => Ok(count),
    }
}

fn memory(device: &Device<'_>) -> Reading<GpuMemory> {
    let info = device.memory_info().map_err(reason)?;
    Ok(GpuMemory { used: info.used, reserved: info.reserved, free: info.free, total: info.total })
}

fn processes(device: &Device<'_>) -> Reading<Vec<GpuProcess>> {
    let mut listed = device.running_compute_processes().map_err(reason)?;
    // MPS clients are in a list of their own.
    listed.extend(device.mps_running_compute_processes().unwrap_or_default());
    listed.sort_by_key(|process| process.pid);
    listed.dedup_by_key(|process| process.pid);
    let bytes = |used| match used {
        UsedGpuMemory::Used(bytes) => Ok(bytes),
        UsedGpuMemory::Unavailable => Err("NVML has no figure for each process here".into()),
    };
    Ok(listed
        .into_iter()
        .map(|process| GpuProcess { pid: Pid(process.pid), bytes: bytes(process.used_gpu_memory) })
        .collect())
}

pub fn sample(index: u32) -> GpuSample {
    let device = nvml().and_then(|nvml| nvml.device_by_index(index).map_err(reason));
    let device = || device.as_ref().map_err(Name::clone);
    GpuSample {
        index,
        name: device().ok().and_then(|device| device.name().ok()).map_or_else(|| "unknown GPU".into(), Name::from),
        uuid: device().and_then(|device| device.uuid().map(Name::from).map_err(reason)),
        memory: device().and_then(memory),
        utilisation: device().and_then(|device| device.utilization_rates().map(|rates| rates.gpu).map_err(reason)),
        processes: device().and_then(processes),
    }
}

/// The bytes in use on a device: by `pid` if NVML lists it, and by everyone.
pub fn in_use(pid: Pid, uuid: &str) -> Reading<(Option<u64>, u64)> {
    let device = nvml()?.device_by_uuid(uuid).map_err(reason)?;
    let own = processes(&device).unwrap_or_default().into_iter().find(|process| process.pid == pid);
    Ok((own.and_then(|process| process.bytes.ok()), memory(&device)?.used))
}

/// Samples every device until `deliver` returns false. Each has a thread of its own, so that one
/// that hangs does not hide the others.
pub fn watch(deliver: impl Fn(Reading<GpuSample>) -> bool + Clone + Send + 'static) {
    std::thread::spawn(move || match count() {
        Err(reason) => drop(deliver(Err(reason))),
        Ok(count) => {
            for index in 0..count {
                let deliver = deliver.clone();
                std::thread::spawn(move || {
                    while deliver(Ok(sample(index))) {
                        std::thread::sleep(INTERVAL);
                    }
                });
            }
        }
    });
}
