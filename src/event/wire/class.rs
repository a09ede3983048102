//! What kind of call an export is, from its name. An export that we have never heard of is `Plain`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    /// Recorded only when it fails.
    Plain,
    /// Like `Plain`, but failing is a normal answer.
    Ask,
    Init,
    Retain,
    Release,
    Reset,
    PrimaryFlags,
    ContextFlags,
    Create,
    Destroy,
    Attach,
    Detach,
    GreenCreate,
    GreenAlias,
    GreenDestroy,
    Push,
    Pop,
    Set,
    /// Its first argument receives a handle.
    Make,
    /// Like `Make`, but asking twice gives the same handle.
    Lookup,
    Free,
    Launch,
    Copy,
    Sync,
    /// A function of the shared runtime, wrapped once exit has begun.
    Runtime,
}

/// The name without `_v2`, `_ptsz` and the like.
pub fn base_name(name: &str) -> &str {
    name.split('_').next().unwrap_or(name)
}

impl Class {
    pub fn of(name: &str) -> Class {
        match base_name(name) {
            // These first versions have 32-bit addresses, which no 64-bit program can use.
            "cuMemAlloc" | "cuMemAllocPitch" | "cuMemFree" if !name.contains("_v") => Class::Plain,
            "cuInit" => Class::Init,
            "cuDevicePrimaryCtxRetain" => Class::Retain,
            "cuDevicePrimaryCtxRelease" => Class::Release,
            "cuDevicePrimaryCtxReset" => Class::Reset,
            "cuDevicePrimaryCtxSetFlags" => Class::PrimaryFlags,
            "cuCtxSetFlags" => Class::ContextFlags,
            "cuCtxCreate" | "cuGLCtxCreate" | "cuVDPAUCtxCreate" => Class::Create,
            "cuCtxDestroy" => Class::Destroy,
            "cuCtxAttach" => Class::Attach,
            "cuCtxDetach" => Class::Detach,
            "cuGreenCtxCreate" => Class::GreenCreate,
            "cuCtxFromGreenCtx" => Class::GreenAlias,
            "cuGreenCtxDestroy" => Class::GreenDestroy,
            "cuCtxPushCurrent" => Class::Push,
            "cuCtxPopCurrent" => Class::Pop,
            "cuCtxSetCurrent" => Class::Set,
            "cuMemAlloc"
            | "cuMemAllocPitch"
            | "cuMemAllocManaged"
            | "cuMemAllocAsync"
            | "cuMemAllocFromPoolAsync"
            | "cuMemCreate"
            | "cuMemAllocHost"
            | "cuMemHostAlloc"
            | "cuStreamCreate"
            | "cuStreamCreateWithPriority"
            | "cuGreenCtxStreamCreate"
            | "cuEventCreate"
            | "cuIpcOpenEventHandle"
            | "cuModuleLoad"
            | "cuModuleLoadData"
            | "cuModuleLoadDataEx"
            | "cuModuleLoadFatBinary"
            | "cuLibraryLoadData"
            | "cuLibraryLoadFromFile" => Class::Make,
            "cuModuleGetFunction" | "cuKernelGetFunction" => Class::Lookup,
            "cuMemFree" | "cuMemFreeAsync" | "cuMemFreeHost" | "cuMemRelease" | "cuStreamDestroy"
            | "cuEventDestroy" | "cuModuleUnload" | "cuLibraryUnload" => Class::Free,
            "cuLaunchKernel" | "cuLaunchKernelEx" | "cuLaunchCooperativeKernel" | "cuGraphLaunch" => Class::Launch,
            "cuCtxSynchronize" | "cuStreamSynchronize" | "cuEventSynchronize" => Class::Sync,
            "cuMemGetInfo" => Class::Plain,
            "cuStreamIsCapturing" | "cuDeviceCanAccessPeer" | "cuDeviceTotalMem" => Class::Ask,
            base if base.starts_with("cuda") => Class::Runtime,
            base if base.starts_with("cuMemcpy") || base.starts_with("cuMemset") => Class::Copy,
            base if base.contains("Get") => Class::Ask,
            _ => Class::Plain,
        }
    }

    /// Which argument of a `Create` is the device.
    pub fn device_argument(name: &str) -> usize {
        match name {
            "cuCtxCreate_v3" => 4,
            "cuCtxCreate_v4" => 3,
            _ => 2,
        }
    }
}
