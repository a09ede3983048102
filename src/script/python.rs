//! What each action is in Python. A script keeps to one library, and `tests/gpu/python_lines.py` runs the lines on it.

use super::{Action, ContextName, Script};
use crate::event::{CaptureMode, Name};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    /// For a script that never handles a context itself.
    Cupy,
    /// NVIDIA's `cuda.bindings`: its `driver` as `cu`, and its `runtime` as `rt`.
    Bindings,
}

fn variable(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric(), "_")
}

fn size(bytes: u64) -> String {
    match [30, 20, 10].into_iter().find(|shift| bytes > 0 && bytes.trailing_zeros() >= *shift) {
        Some(shift) => format!("{} << {shift}", bytes >> shift),
        None => bytes.to_string(),
    }
}

/// How the names of a mode's constants end, in the runtime and in the driver.
fn mode_names(mode: CaptureMode) -> (&'static str, &'static str) {
    match mode {
        CaptureMode::Global => ("Global", "GLOBAL"),
        CaptureMode::Local => ("ThreadLocal", "THREAD_LOCAL"),
        CaptureMode::Relaxed => ("Relaxed", "RELAXED"),
    }
}

fn cupy(action: &Action) -> Option<String> {
    let v = variable;
    let stream = |name: &Option<Name>| name.as_deref().map_or("cupy.cuda.Stream.null".to_owned(), variable);
    Some(match action {
        Action::SetDevice(device) => format!("cupy.cuda.Device({device}).use()"),
        Action::Malloc { name, bytes } | Action::Tensor { name, bytes } => {
            format!("{} = cupy.empty({}, \"u1\")", v(name), size(*bytes))
        }
        Action::RuntimeFree(name) => format!("del {}; cupy.get_default_memory_pool().free_all_blocks()", v(name)),
        Action::Delete(name) => format!("del {}", v(name)),
        Action::EmptyCache => "cupy.get_default_memory_pool().free_all_blocks()".to_owned(),
        Action::Touch(name) => format!("{}.fill(1)", v(name)),
        Action::Write { target, stream: None } => format!("{}.fill(1)", v(target)),
        Action::Write { target, stream: on } => format!("with {}: {}.fill(1)", stream(on), v(target)),
        Action::Read { source, target, stream: None } => format!("{}[:1] = {}[:1]", v(target), v(source)),
        Action::Read { source, target, stream: on } => {
            format!("with {}: {}[:1] = {}[:1]", stream(on), v(target), v(source))
        }
        Action::Stream { name, non_blocking: false } => format!("{} = cupy.cuda.Stream()", v(name)),
        Action::Stream { name, .. } => format!("{} = cupy.cuda.Stream(non_blocking=True)", v(name)),
        Action::Event(name) => format!("{} = cupy.cuda.Event()", v(name)),
        Action::DestroyStream(name) | Action::DestroyEvent(name) | Action::Unload(name) => format!("del {}", v(name)),
        Action::Record { event, stream: on } => format!("{}.record({})", v(event), stream(on)),
        Action::Wait { event, stream: on } => format!("{}.wait_event({})", stream(on), v(event)),
        Action::Capture { stream, mode } => {
            format!("{}.begin_capture(cupy.cuda.runtime.streamCaptureMode{})", v(stream), mode_names(*mode).0)
        }
        Action::EndCapture(stream) => format!("graph = {}.end_capture()", v(stream)),
        Action::Load(name) => format!("{} = cupy.RawModule(code=source).get_function(\"nop\")", v(name)),
        Action::Launch { module, stream: None } | Action::Queue { module, stream: None } => {
            format!("{}((1,), (1,), ())", v(module))
        }
        Action::Launch { module, stream: on } | Action::Queue { module, stream: on } => {
            format!("with {}: {}((1,), (1,), ())", stream(on), v(module))
        }
        Action::Sync => "cupy.cuda.Device().synchronize()".to_owned(),
        Action::SyncStream(name) | Action::SyncEvent(name) => format!("{}.synchronize()", v(name)),
        _ => return None,
    })
}

fn bindings(action: &Action) -> Option<String> {
    let v = variable;
    let context = |name: &ContextName| if *name == ContextName::None { "0".to_owned() } else { v(&name.to_string()) };
    let stream = |name: &Option<Name>| name.as_deref().map_or("0".to_owned(), variable);
    Some(match action {
        Action::Init => "cu.cuInit(0)".to_owned(),
        Action::Acquire { device } => {
            format!("_, {} = cu.cuDevicePrimaryCtxRetain({device})", context(&ContextName::Primary(*device)))
        }
        Action::Release { device, .. } => format!("cu.cuDevicePrimaryCtxRelease({device})"),
        Action::Reset { device, .. } => format!("cu.cuDevicePrimaryCtxReset({device})"),
        Action::Flags { device, policy } => format!("cu.cuDevicePrimaryCtxSetFlags({device}, {})", *policy as u32),
        Action::Create { name, device } => format!("_, {} = cu.cuCtxCreate(None, 0, {device})", v(name)),
        Action::Destroy(name) => format!("cu.cuCtxDestroy({})", context(name)),
        Action::Push(name) => format!("cu.cuCtxPushCurrent({})", context(name)),
        Action::Pop => "cu.cuCtxPopCurrent()".to_owned(),
        Action::Set(name) => format!("cu.cuCtxSetCurrent({})", context(name)),
        Action::Alloc { name, bytes } => format!("_, {} = cu.cuMemAlloc({})", v(name), size(*bytes)),
        Action::Free(name) => format!("cu.cuMemFree({})", v(name)),
        Action::Touch(name) => format!("cu.cuMemsetD8({}, 1, 1)", v(name)),
        Action::Write { target, stream: on } => format!("cu.cuMemsetD8Async({}, 1, 1, {})", v(target), stream(on)),
        Action::Read { source, target, stream: on } => {
            format!("cu.cuMemcpyDtoDAsync({}, {}, 1, {})", v(target), v(source), stream(on))
        }
        Action::Stream { name, non_blocking } => {
            format!("_, {} = cu.cuStreamCreate({})", v(name), u8::from(*non_blocking))
        }
        Action::DestroyStream(name) => format!("cu.cuStreamDestroy({})", v(name)),
        Action::Event(name) => format!("_, {} = cu.cuEventCreate(0)", v(name)),
        Action::DestroyEvent(name) => format!("cu.cuEventDestroy({})", v(name)),
        Action::Record { event, stream: on } => format!("cu.cuEventRecord({}, {})", v(event), stream(on)),
        Action::Wait { event, stream: on } => format!("cu.cuStreamWaitEvent({}, {}, 0)", stream(on), v(event)),
        Action::Capture { stream, mode } => {
            format!(
                "cu.cuStreamBeginCapture({}, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_{})",
                v(stream),
                mode_names(*mode).1
            )
        }
        Action::EndCapture(stream) => format!("_, graph = cu.cuStreamEndCapture({})", v(stream)),
        Action::Load(name) => format!("_, {} = cu.cuModuleLoadData(ptx)", v(name)),
        Action::Unload(name) => format!("cu.cuModuleUnload({})", v(name)),
        Action::Launch { stream: on, .. } | Action::Queue { stream: on, .. } => {
            format!("cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, {}, 0, 0)", stream(on))
        }
        Action::Sync => "cu.cuCtxSynchronize()".to_owned(),
        Action::SyncStream(name) => format!("cu.cuStreamSynchronize({})", v(name)),
        Action::SyncEvent(name) => format!("cu.cuEventSynchronize({})", v(name)),
        Action::SetDevice(device) | Action::Enter { device, .. } => format!("rt.cudaSetDevice({device})"),
        Action::Malloc { name, bytes } => format!("_, {} = rt.cudaMalloc({})", v(name), size(*bytes)),
        Action::RuntimeFree(name) => format!("rt.cudaFree({})", v(name)),
        Action::DeviceReset => "rt.cudaDeviceReset()".to_owned(),
        _ => return None,
    })
}

impl Library {
    pub fn of(script: &Script) -> Library {
        let needs_bindings =
            script.steps().any(|step| cupy(&step.action).is_none() && bindings(&step.action).is_some());
        if needs_bindings { Library::Bindings } else { Library::Cupy }
    }

    /// Returns None for an action that cannot be written as one line.
    pub fn line(self, action: &Action) -> Option<String> {
        match (action, self) {
            (Action::Fork(_), _) => Some("os.fork()".to_owned()),
            (Action::Exit, _) => Some("sys.exit()".to_owned()),
            (_, Library::Cupy) => cupy(action),
            (_, Library::Bindings) => bindings(action),
        }
    }
}
