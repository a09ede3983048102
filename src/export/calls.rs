//! The arguments of each call that a script can make.

use super::names::{self, Names};
use super::program::Arg::{self, Null, Number, Size};
use crate::event::{Handle, Op, ResourceKind, Role, Work};
use crate::lab::TOUCHED_BYTES;

/// `name` is what the step calls the thing that it makes.
pub fn arguments(op: &Op, name: &str, names: &mut Names) -> Vec<Arg> {
    match *op {
        Op::Init => vec![Number(0)],
        Op::Retain { device, context } => vec![names.shared(names::primary(device), context), Number(device)],
        Op::Release { device, .. } | Op::Reset { device, .. } => vec![Number(device)],
        Op::Flags { device, flags } => vec![Number(device.unwrap_or(0)), Number(flags)],
        Op::Create { device, context } => vec![names.make("context", name, context, 0), Number(0), Number(device)],
        Op::Destroy { context } | Op::Push { context } | Op::Set { context } => vec![names.of(context)],
        Op::Pop => vec![names.shared("popped".to_owned(), Handle::NULL)],
        Op::BeginCapture { stream, mode } => vec![names.of(stream), Number(mode as u32)],
        Op::EndCapture { stream } => vec![names.of(stream), names.shared("graph".to_owned(), Handle::NULL)],
        Op::Free { handle, .. } => vec![names.of(handle)],
        Op::Make { kind, handle, bytes, within, flags } => match kind {
            ResourceKind::Stream => vec![names.make("stream", name, handle, 0), Number(flags)],
            ResourceKind::Event => vec![names.make("event", name, handle, 0), Number(flags)],
            ResourceKind::Module => vec![names.make("module", name, handle, 0), Arg::Ptx("PTX", "kernels")],
            ResourceKind::Function => vec![names.make("kernel", name, handle, 0), names.of(within), Arg::Kernel("nop")],
            _ => vec![names.make("buffer", name, handle, bytes), Size(bytes)],
        },
        Op::Use { work, ref args } => match (work, &args[..]) {
            (Work::Copy, &[(_, buffer)]) => {
                vec![names.of(buffer), Number(1), Size(names.size_of(buffer).unwrap_or(1).min(TOUCHED_BYTES))]
            }
            (Work::Launch, &[(_, kernel), (_, stream)]) => launch(names.of(kernel), names.of(stream)),
            (Work::Wait, &[(Role::Event, event), (_, stream)]) => vec![names.of(stream), names.of(event), Number(0)],
            _ => args.iter().map(|(_, handle)| names.of(*handle)).collect(),
        },
        _ => unreachable!("scripts make no other call"),
    }
}

/// One block of one thread.
pub fn launch(kernel: Arg, stream: Arg) -> Vec<Arg> {
    [vec![kernel], vec![Number(1); 6], vec![Number(0), stream, Null, Null]].concat()
}
