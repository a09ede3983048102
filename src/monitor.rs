//! NVML: each device's memory, utilisation and processes. A missing reading carries its reason.

use crate::capture::{self, old_nvml};
use crate::event::{GpuMemory, GpuProcess, GpuSample, Name, Pid, Reading};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

pub const INTERVAL: Duration = Duration::from_secs(1);

pub const NVML: capture::Nvml = capture::Nvml { bytes_of, sample_all };

static LIBRARY: LazyLock<Reading<Nvml>> = LazyLock::new(|| Nvml::init().map_err(reason));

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
    LIBRARY.as_ref().map_err(Name::clone)
}

/// Counts the devices that NVML lists. Like every call here, it can block for seconds.
pub fn count() -> Reading<u32> {
    match nvml()?.device_count().map_err(reason)? {
        0 => Err("NVML lists no GPU".into()),
        count => Ok(count),
    }
}

/// The instances that MIG has divided a device into, if it has. Reading the whole device then takes privileges.
fn instances<'a>(device: &Device<'a>) -> Vec<Device<'a>> {
    (0..device.mig_device_count().unwrap_or(0)).flat_map(|index| device.mig_device_by_index(index)).collect()
}

fn own_memory(device: &Device<'_>) -> Reading<GpuMemory> {
    match device.memory_info() {
        Ok(info) => {
            Ok(GpuMemory { used: info.used, reserved: Some(info.reserved), free: info.free, total: info.total })
        }
        Err(NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound) => old_nvml::memory(device).map_err(reason),
        Err(error) => Err(reason(error)),
    }
}

fn memory(device: &Device<'_>) -> Reading<GpuMemory> {
    let whole = own_memory(device);
    let parts = if whole.is_ok() { Vec::new() } else { instances(device) };
    let Some((first, others)) = parts.split_first() else { return whole };
    let mut sum = own_memory(first)?;
    for other in others {
        let part = own_memory(other)?;
        sum.used += part.used;
        sum.free += part.free;
        sum.total += part.total;
        sum.reserved = sum.reserved.zip(part.reserved).map(|(a, b)| a + b);
    }
    Ok(sum)
}

/// Drivers 535 before 535.104 write wider records into the third process lists than any other, past the
/// end of a buffer.
fn has_wide_records(nvml: &Nvml) -> bool {
    let version = nvml.sys_driver_version().unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').flat_map(str::parse).collect();
    matches!(numbers[..], [535, ..104, ..])
}

fn own_processes(device: &Device<'_>) -> Reading<Vec<GpuProcess>> {
    let is_safe = !has_wide_records(device.nvml());
    // The third list came with driver 510.
    let mut listed = match is_safe.then(|| device.running_compute_processes()) {
        None | Some(Err(NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)) => {
            device.running_compute_processes_v2().map_err(reason)?
        }
        Some(third) => third.map_err(reason)?,
    };
    // MPS clients are in a list of their own.
    if is_safe {
        listed.extend(device.mps_running_compute_processes().unwrap_or_default());
    }
    let mut processes = Vec::new();
    for process in listed {
        let bytes = match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Ok(bytes),
            UsedGpuMemory::Unavailable => Err("NVML has no figure for each process here".into()),
        };
        processes.push(GpuProcess { pid: Pid::new(process.pid), bytes });
    }
    Ok(processes)
}

fn processes(device: &Device<'_>) -> Reading<Vec<GpuProcess>> {
    let whole = own_processes(device);
    let parts = if whole.is_ok() { Vec::new() } else { instances(device) };
    let mut listed = if parts.is_empty() { whole? } else { Vec::new() };
    for part in &parts {
        listed.extend(own_processes(part)?);
    }
    listed.sort_by_key(|process| process.pid);
    listed.dedup_by_key(|process| process.pid);
    Ok(listed)
}

fn device(index: u32) -> Reading<Device<'static>> {
    nvml()?.device_by_index(index).map_err(reason)
}

pub fn sample(index: u32) -> GpuSample {
    match device(index) {
        Ok(device) => GpuSample {
            index,
            name: device.name().map_or("unknown GPU".into(), Name::from),
            uuid: device.uuid().map(Name::from).map_err(reason),
            memory: memory(&device),
            utilisation: device.utilization_rates().map(|rates| rates.gpu).map_err(reason),
            processes: processes(&device),
        },
        Err(reason) => GpuSample {
            index,
            name: "unknown GPU".into(),
            uuid: Err(reason.clone()),
            memory: Err(reason.clone()),
            utilisation: Err(reason.clone()),
            processes: Err(reason),
        },
    }
}

/// Takes one sample of each device that answers in time.
pub fn sample_all(patience: Duration) -> Vec<GpuSample> {
    let (sender, answers) = mpsc::channel();
    let began = Instant::now();
    watch(move |sample| {
        let _ = sender.send(sample);
        false
    });
    let mut samples = Vec::new();
    while let Ok(sample) = answers.recv_timeout(patience.saturating_sub(began.elapsed())) {
        samples.extend(sample);
    }
    samples
}

fn bytes_of(pid: Pid, uuid: &str) -> Reading<u64> {
    GpuProcess::bytes_of(&processes(&nvml()?.device_by_uuid(uuid).map_err(reason)?)?, pid)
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
