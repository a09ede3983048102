//! NVML's first memory call, the only one before driver 510. The wrapper crate has no safe way to it.
#![allow(unsafe_code)]

use crate::event::GpuMemory;
use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

/// What the driver reserves for itself counts as used here, and cannot be told apart.
pub fn memory(device: &Device<'_>) -> Result<GpuMemory, NvmlError> {
    let function = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    // SAFETY: the handle is a live device's, and the answer is three integers.
    let info = unsafe {
        let mut info = std::mem::zeroed();
        nvml_try(function(device.handle(), &raw mut info))?;
        info
    };
    Ok(GpuMemory { used: info.used, reserved: None, free: info.free, total: info.total })
}
