//! Driver calls, in the worker.
//!
//! They go through the library that cudarc loads, but not through its bindings: those lack the
//! legacy calls, panic on a missing symbol, and return an enum that a newer driver's codes overflow.
#![allow(unsafe_code)]

use super::protocol::Machine;
use crate::event::{CaptureState, Code, DeviceInfo, Handle, Op, ResourceKind, Role, Seen, Work};
use crate::lab::function_of;
use anyhow::{Result, bail};
use cudarc::driver::sys;
use std::ffi::{CStr, CString, c_void};
use std::sync::LazyLock;

/// Names one particular driver build to load, for work that depends on its exact layout.
pub const LIBRARY_VARIABLE: &str = "CTXTOP_WORKER_DRIVER";
const PTX: &str = concat!(include_str!("../../../assets/kernels.ptx"), "\0");
const NOT_FOUND: Code = Code(500);

type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

/// A driver function, all of whose arguments are integers or pointers.
#[derive(Clone, Copy)]
pub struct Symbol(Function);

impl Symbol {
    pub fn find(name: &str) -> Result<Symbol, Code> {
        static CHOSEN: LazyLock<Option<usize>> = LazyLock::new(|| {
            let path = CString::new(std::env::var_os(LIBRARY_VARIABLE)?.into_encoded_bytes()).ok()?;
            // SAFETY: the path is a C string, and loading a CUDA driver is this process's purpose.
            Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) } as usize)
        });
        // SAFETY: loading a CUDA driver is this process's purpose.
        static PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
        let name = CString::new(name).map_err(|_| NOT_FOUND)?;
        // SAFETY: the library stays loaded, and a symbol's address is only read here.
        let address = unsafe {
            match *CHOSEN {
                Some(0) => std::ptr::null_mut(),
                Some(library) => libc::dlsym(library as *mut c_void, name.as_ptr()),
                None if *PRESENT => sys::culib()
                    .get::<*mut c_void>(name.as_bytes_with_nul())
                    .map_or(std::ptr::null_mut(), |symbol| *symbol),
                None => std::ptr::null_mut(),
            }
        };
        // SAFETY: it is null, or one of the driver's functions.
        unsafe { Symbol::at(address as u64) }.ok_or(NOT_FOUND)
    }

    /// # Safety
    /// `address` is null, or a C function that takes at most eleven integers or pointers.
    pub unsafe fn at(address: u64) -> Option<Symbol> {
        // SAFETY: as the caller promises. The C convention lets a caller pass more than is read.
        unsafe { std::mem::transmute::<usize, Option<Function>>(address as usize) }.map(Symbol)
    }

    /// # Safety
    /// `args` are what the function takes, and pointers among them are valid for what it does.
    pub unsafe fn call(self, args: &[u64]) -> Result<(), Code> {
        let mut a = [0; 11];
        a[..args.len()].copy_from_slice(args);
        // SAFETY: as the caller promises.
        let code = Code(unsafe { (self.0)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]) });
        if code.is_ok() { Ok(()) } else { Err(code) }
    }
}

/// # Safety
/// As for [`Symbol::call`].
pub unsafe fn call(name: &str, args: &[u64]) -> Result<(), Code> {
    // SAFETY: as the caller promises.
    unsafe { Symbol::find(name)?.call(args) }
}

/// Calls a function whose first argument receives at most eight bytes, and returns them.
///
/// # Safety
/// As for [`Symbol::call`], for the other arguments.
pub unsafe fn get(name: &str, args: &[u64]) -> Result<u64, Code> {
    let mut out = 0u64;
    // SAFETY: `out` is valid for the call, and the rest is the caller's promise.
    unsafe { call(name, &[&[&raw mut out as u64], args].concat()) }?;
    Ok(out)
}

/// Makes a script's call, and returns the handle that it made. A touch writes `touched` bytes.
pub fn perform(op: &Op, touched: u64) -> Result<Handle, Code> {
    let name = function_of(op);
    let mut graph = 0u64;
    // SAFETY: each arm passes its function's documented arguments. The only host pointers are
    // static strings and `graph`; handles are the driver's own, and the runner stops those that are undefined.
    unsafe {
        let plain = |args: &[u64]| call(name, args).map(|()| 0);
        match *op {
            Op::Init => plain(&[0]),
            Op::Retain { device, .. } => get(name, &[device.into()]),
            Op::Release { device, .. } | Op::Reset { device, .. } => plain(&[device.into()]),
            Op::Flags { device, flags } => plain(&[device.unwrap_or(0).into(), flags.into()]),
            Op::Create { device, .. } => get(name, &[0, device.into()]),
            Op::Destroy { context } | Op::Push { context } | Op::Set { context } => plain(&[context.0]),
            Op::Pop => get(name, &[]),
            Op::Make { kind: ResourceKind::Stream | ResourceKind::Event, flags, .. } => get(name, &[flags.into()]),
            Op::BeginCapture { stream, mode } => plain(&[stream.0, mode as u64]),
            Op::EndCapture { stream } => plain(&[stream.0, &raw mut graph as u64]),
            Op::Make { kind: ResourceKind::Module, .. } => get(name, &[PTX.as_ptr() as u64]),
            Op::Make { kind: ResourceKind::Function, within, .. } => get(name, &[within.0, c"nop".as_ptr() as u64]),
            Op::Make { kind: ResourceKind::Buffer, bytes, .. } => get(name, &[bytes]),
            Op::Free { handle, .. } => plain(&[handle.0]),
            Op::Use { work, ref args } => match (work, args.as_slice()) {
                (Work::Copy, [(Role::Memory, buffer)]) => plain(&[buffer.0, 1, touched]),
                (Work::Launch, [(Role::Function, kernel), (Role::Stream, stream)]) => {
                    plain(&[kernel.0, 1, 1, 1, 1, 1, 1, 0, stream.0, 0, 0])
                }
                (Work::Sync, []) => plain(&[]),
                (Work::Sync, [(_, only)]) => plain(&[only.0]),
                (Work::Record, [(Role::Event, event), (Role::Stream, stream)]) => plain(&[event.0, stream.0]),
                (Work::Wait, [(Role::Event, event), (Role::Stream, stream)]) => plain(&[stream.0, event.0, 0]),
                _ => Err(NOT_FOUND),
            },
            _ => Err(NOT_FOUND),
        }
    }
    .map(Handle)
}

/// The calling thread's stack. No call lists it, so it is popped and pushed back.
pub fn read_stack(whole: bool) -> Result<Seen, Code> {
    if !whole {
        // SAFETY: it takes only the place for its answer.
        return unsafe { get("cuCtxGetCurrent", &[]) }.map(|top| Seen::Top(Handle(top)));
    }
    let mut stack: Vec<Handle> = std::iter::from_fn(|| perform(&Op::Pop, 0).ok()).collect();
    stack.reverse();
    for &context in &stack {
        perform(&Op::Push { context }, 0)?;
    }
    Ok(Seen::Stack(stack))
}

pub fn capture_state(stream: Handle) -> Result<CaptureState, Code> {
    let mut state = 0u32;
    // SAFETY: the stream is alive, and the answer has a place of the right size.
    unsafe { call("cuStreamIsCapturing", &[stream.0, &raw mut state as u64]) }?;
    CaptureState::ALL.get(state as usize).copied().ok_or(NOT_FOUND)
}

/// A primary's flags, and whether it is active.
pub fn primary_state(device: u32) -> Result<(u32, bool), Code> {
    let mut flags = 0u32;
    let mut active = 0i32;
    // SAFETY: both answers have a place of the right size.
    unsafe { call("cuDevicePrimaryCtxGetState", &[device.into(), &raw mut flags as u64, &raw mut active as u64]) }?;
    Ok((flags, active != 0))
}

pub fn describe() -> Result<Machine> {
    match perform(&Op::Init, 0) {
        Err(NOT_FOUND) => bail!("no NVIDIA driver (libcuda.so.1 was not found)"),
        Err(code) => bail!("no usable GPU (cuInit returned {code})"),
        Ok(_) => {}
    }
    let device = |ordinal: u64| {
        let mut name = [0u8; 256];
        let mut uuid = [0u8; 16];
        // SAFETY: each answer has a place of the size that the call is told, or documents.
        let (bytes, has_uuid) = unsafe {
            let _ = call("cuDeviceGetName", &[name.as_mut_ptr() as u64, 255, ordinal]);
            (
                get("cuDeviceTotalMem_v2", &[ordinal]).ok(),
                call("cuDeviceGetUuid", &[uuid.as_mut_ptr() as u64, ordinal]).is_ok(),
            )
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        DeviceInfo { name, uuid: has_uuid.then_some(DeviceInfo::spell_uuid(uuid)), bytes }
    };
    // SAFETY: each takes only the place for its answer.
    match unsafe { (get("cuDriverGetVersion", &[]), get("cuDeviceGetCount", &[])) } {
        (Ok(version), Ok(count @ 1..)) => Ok(Machine {
            cuda: format!("{}.{}", version / 1000, version % 1000 / 10),
            devices: (0..count).map(device).collect(),
        }),
        _ => bail!("the driver lists no GPU"),
    }
}
