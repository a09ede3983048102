//! Driver calls, in the worker.
//!
//! They go through the library that cudarc loads, but not through its bindings: those lack the
//! legacy calls, panic on a missing symbol, and return an enum that a newer driver's codes overflow.
#![allow(unsafe_code)]

use super::protocol::Machine;
use crate::event::{CaptureState, Code, DeviceInfo, Handle, Op, Seen};
use crate::lab::arguments::{self, Argument, Output};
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

/// Makes a script's call, and returns the handle that it made, or null if it makes none.
/// For a touch, `buffer_bytes` is the size of the buffer.
pub fn perform(op: &Op, buffer_bytes: Option<u64>) -> Result<Handle, Code> {
    let mut made = 0u64;
    let mut unused_graph = 0u64;
    let mut words = Vec::new();
    for argument in arguments::of(op, |_| buffer_bytes).ok_or(NOT_FOUND)? {
        words.push(match argument {
            Argument::Number(number) => number.into(),
            Argument::Size(bytes) => bytes,
            Argument::Null => 0,
            Argument::Handle(handle) => handle.0,
            Argument::Out(Output::Graph) => &raw mut unused_graph as u64,
            Argument::Out(_) => &raw mut made as u64,
            Argument::Ptx => PTX.as_ptr() as u64,
            Argument::KernelName(name) => name.as_ptr() as u64,
        });
    }
    // SAFETY: these are the function's documented arguments. The only host pointers are to static strings and to the
    // two variables above. The handles are the driver's own, and the runner stops a call that would be undefined.
    unsafe { call(function_of(op), &words) }?;
    Ok(Handle(made))
}

/// The calling thread's stack. No call lists it, so it is popped and pushed back.
pub fn read_stack(whole: bool) -> Result<Seen, Code> {
    if !whole {
        // SAFETY: it takes only the place for its answer.
        return unsafe { get("cuCtxGetCurrent", &[]) }.map(|top| Seen::Top(Handle(top)));
    }
    let mut stack: Vec<Handle> = std::iter::from_fn(|| perform(&Op::Pop, None).ok()).collect();
    stack.reverse();
    for &context in &stack {
        perform(&Op::Push { context }, None)?;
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

fn describe_device(ordinal: u64) -> DeviceInfo {
    let mut name = [0u8; 256];
    let mut uuid = [0u8; 16];
    // SAFETY: the call is told how much room the name has. If it fails, the name stays empty.
    let _ = unsafe { call("cuDeviceGetName", &[name.as_mut_ptr() as u64, 255, ordinal]) };
    // SAFETY: it takes only the place for its answer and a device.
    let bytes = unsafe { get("cuDeviceTotalMem_v2", &[ordinal]) }.ok();
    // SAFETY: a UUID has 16 bytes.
    let has_uuid = unsafe { call("cuDeviceGetUuid", &[uuid.as_mut_ptr() as u64, ordinal]) }.is_ok();
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
    DeviceInfo { name, uuid: has_uuid.then_some(DeviceInfo::spell_uuid(uuid)), bytes }
}

/// Starts CUDA, and asks for its version and its devices.
pub fn describe() -> Result<Machine> {
    match perform(&Op::Init, None) {
        Err(NOT_FOUND) => bail!("no NVIDIA driver (libcuda.so.1 was not found)"),
        Err(code) => bail!("no usable GPU (cuInit returned {code})"),
        Ok(_) => {}
    }
    // SAFETY: it takes only the place for its answer.
    let version = unsafe { get("cuDriverGetVersion", &[]) };
    // SAFETY: it takes only the place for its answer.
    let count = unsafe { get("cuDeviceGetCount", &[]) }.unwrap_or(0);
    match version {
        Ok(version) if count > 0 => Ok(Machine {
            cuda: format!("{}.{}", version / 1000, version % 1000 / 10),
            devices: (0..count).map(describe_device).collect(),
        }),
        _ => bail!("the driver lists no GPU"),
    }
}
