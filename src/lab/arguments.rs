//! The arguments of each driver call that a script can make.
//!
//! The GPU worker passes them to the driver and `export` prints them, so both make the same calls.

use crate::event::{Handle, Op, Ordinal, ResourceKind, Role, Work};

/// A touch writes no more than this.
const TOUCHED_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    Number(u32),
    Size(u64),
    Null,
    Handle(Handle),
    /// A pointer through which the driver returns a handle.
    Out(Output),
    /// The PTX text of the kernels in `assets/kernels.ptx`.
    Ptx,
    /// The name of one of those kernels.
    KernelName(&'static std::ffi::CStr),
}

/// What a call returns through a pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Primary {
        device: Ordinal,
        handle: Handle,
    },
    Context(Handle),
    Resource {
        kind: ResourceKind,
        handle: Handle,
        bytes: u64,
    },
    /// The context that a pop took off the stack.
    Popped,
    /// The graph that a capture recorded. Scripts never use it.
    Graph,
}

/// Lists a call's arguments in the driver's order, or returns None if no script makes such a call.
/// `size_of` gives a buffer's size, so that a touch stays within the buffer.
pub fn of(op: &Op, size_of: impl Fn(Handle) -> Option<u64>) -> Option<Vec<Argument>> {
    use Argument::{Number, Out};
    let no_flags = Number(0);
    Some(match *op {
        Op::Init => vec![no_flags],
        Op::Retain { device, context } => vec![Out(Output::Primary { device, handle: context }), Number(device)],
        Op::Release { device, .. } | Op::Reset { device, .. } => vec![Number(device)],
        Op::Flags { device, flags } => vec![Number(device.unwrap_or(0)), Number(flags)],
        Op::Create { device, context } => vec![Out(Output::Context(context)), no_flags, Number(device)],
        Op::Destroy { context } | Op::Push { context } | Op::Set { context } => vec![Argument::Handle(context)],
        Op::Pop => vec![Out(Output::Popped)],
        Op::BeginCapture { stream, mode } => vec![Argument::Handle(stream), Number(mode as u32)],
        Op::EndCapture { stream } => vec![Argument::Handle(stream), Out(Output::Graph)],
        Op::Free { handle, .. } => vec![Argument::Handle(handle)],
        Op::Make { kind, handle, bytes, within, flags } => {
            let made = Out(Output::Resource { kind, handle, bytes });
            match kind {
                ResourceKind::Buffer => vec![made, Argument::Size(bytes)],
                ResourceKind::Stream | ResourceKind::Event => vec![made, Number(flags)],
                ResourceKind::Module => vec![made, Argument::Ptx],
                ResourceKind::Function => vec![made, Argument::Handle(within), Argument::KernelName(c"nop")],
                _ => return None,
            }
        }
        Op::Use { work, ref args } => of_work(work, args, size_of)?,
        _ => return None,
    })
}

fn of_work(work: Work, handles: &[(Role, Handle)], size_of: impl Fn(Handle) -> Option<u64>) -> Option<Vec<Argument>> {
    Some(match (work, handles) {
        (Work::Copy, &[(Role::Memory, buffer)]) => {
            let value = Argument::Number(1);
            let bytes = size_of(buffer).unwrap_or(1).min(TOUCHED_BYTES);
            vec![Argument::Handle(buffer), value, Argument::Size(bytes)]
        }
        // One byte stands for the whole, so that no call reaches past the end of a buffer.
        (Work::Copy, &[(Role::Memory, target), (Role::Stream, stream)]) => {
            vec![Argument::Handle(target), Argument::Number(1), Argument::Size(1), Argument::Handle(stream)]
        }
        (Work::Copy, &[(Role::Memory, target), (Role::Memory, source), (Role::Stream, stream)]) => {
            vec![Argument::Handle(target), Argument::Handle(source), Argument::Size(1), Argument::Handle(stream)]
        }
        (Work::Launch, &[(Role::Function, kernel), (Role::Stream, stream)]) => of_launch(kernel, stream),
        (Work::Sync, &[]) => Vec::new(),
        (Work::Sync, &[(_, stream_or_event)]) => vec![Argument::Handle(stream_or_event)],
        (Work::Record, &[(Role::Event, event), (Role::Stream, stream)]) => {
            vec![Argument::Handle(event), Argument::Handle(stream)]
        }
        (Work::Wait, &[(Role::Event, event), (Role::Stream, stream)]) => {
            let no_flags = Argument::Number(0);
            vec![Argument::Handle(stream), Argument::Handle(event), no_flags]
        }
        _ => return None,
    })
}

/// A script launches one block of one thread, with no shared memory and no parameters.
pub fn of_launch(kernel: Handle, stream: Handle) -> Vec<Argument> {
    let grid = [Argument::Number(1); 3];
    let block = [Argument::Number(1); 3];
    let shared_bytes = Argument::Number(0);
    let mut arguments = vec![Argument::Handle(kernel)];
    arguments.extend(grid);
    arguments.extend(block);
    arguments.extend([shared_bytes, Argument::Handle(stream), Argument::Null, Argument::Null]);
    arguments
}
