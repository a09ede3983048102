//! A call's arguments as a program spells them, with a variable in place of each handle.

use super::names::{self, Names};
use super::program::Arg;
use crate::event::{Handle, Op, ResourceKind};
use crate::lab::arguments::{self, Argument, Output};

/// `name` is what the step calls the thing that it makes.
pub fn arguments(op: &Op, name: &str, names: &mut Names) -> Vec<Arg> {
    let arguments = arguments::of(op, |buffer| names.size_of(buffer)).expect("scripts make no other call");
    arguments.into_iter().map(|argument| spell(argument, name, names)).collect()
}

/// The arguments of a launch that the model did not make, so that its kernel has a variable but no handle.
pub fn launch(kernel: Arg, stream: Arg, names: &mut Names) -> Vec<Arg> {
    // These two only mark where the kernel and the stream go.
    const KERNEL: Handle = Handle(1);
    const STREAM: Handle = Handle(2);
    let mut spelled = Vec::new();
    for argument in arguments::of_launch(KERNEL, STREAM) {
        spelled.push(match argument {
            Argument::Handle(KERNEL) => kernel.clone(),
            Argument::Handle(STREAM) => stream.clone(),
            other => spell(other, "", names),
        });
    }
    spelled
}

fn spell(argument: Argument, name: &str, names: &mut Names) -> Arg {
    match argument {
        Argument::Number(number) => Arg::Number(number),
        Argument::Size(bytes) => Arg::Size(bytes),
        Argument::Null => Arg::Null,
        Argument::Handle(handle) => names.of(handle),
        Argument::Out(output) => variable_for(output, name, names),
        Argument::Ptx => Arg::Ptx("PTX", "kernels"),
        Argument::KernelName(kernel) => Arg::Kernel(kernel.to_str().expect("a kernel's name is ASCII")),
    }
}

/// Declares the variable that receives what a call returns.
fn variable_for(output: Output, name: &str, names: &mut Names) -> Arg {
    match output {
        Output::Primary { device, handle } => names.shared(names::primary(device), handle),
        Output::Context(handle) => names.make("context", name, handle, 0),
        Output::Popped => names.shared("popped".to_owned(), Handle::NULL),
        Output::Graph => names.shared("graph".to_owned(), Handle::NULL),
        Output::Resource { kind, handle, bytes } => match kind {
            ResourceKind::Stream => names.make("stream", name, handle, 0),
            ResourceKind::Event => names.make("event", name, handle, 0),
            ResourceKind::Module => names.make("module", name, handle, 0),
            ResourceKind::Function => names.make("kernel", name, handle, 0),
            _ => names.make("buffer", name, handle, bytes),
        },
    }
}
