//! What a driver call does, whichever of its versions was used.

use super::calls::{Class, ResourceKind, Role, Work};
use super::{CaptureMode, Handle, Ordinal, Pid};
use serde::{Deserialize, Serialize};

/// A handle that a call returns is null until it has succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Init,
    Retain {
        device: Ordinal,
        context: Handle,
    },
    Release {
        device: Ordinal,
        legacy: bool,
    },
    Reset {
        device: Ordinal,
        legacy: bool,
    },
    /// With no device, the current context's flags.
    Flags {
        device: Option<Ordinal>,
        flags: u32,
    },
    Create {
        device: Ordinal,
        context: Handle,
    },
    Destroy {
        context: Handle,
    },
    Attach,
    Detach {
        context: Handle,
    },
    GreenCreate {
        device: Ordinal,
        green: Handle,
    },
    GreenAlias {
        green: Handle,
        context: Handle,
    },
    GreenDestroy {
        green: Handle,
    },
    Push {
        context: Handle,
    },
    Pop,
    Set {
        context: Handle,
    },
    /// `within` is a kernel's module, a pooled buffer's stream, a stream's green context, or an import's token.
    Make {
        kind: ResourceKind,
        handle: Handle,
        bytes: u64,
        within: Handle,
        flags: u32,
    },
    /// `stream` is null unless the free is ordered on one.
    Free {
        role: Role,
        handle: Handle,
        stream: Handle,
    },
    Use {
        work: Work,
        args: Vec<(Role, Handle)>,
    },
    Fork {
        child: Pid,
    },
    BeginCapture {
        stream: Handle,
        mode: CaptureMode,
    },
    EndCapture {
        stream: Handle,
    },
    Export {
        role: Role,
        handle: Handle,
        token: Handle,
    },
}

impl Op {
    /// The making of a resource, before it has a handle.
    pub const fn make(kind: ResourceKind, bytes: u64, within: Handle) -> Op {
        Op::Make { kind, handle: Handle::NULL, bytes, within, flags: 0 }
    }

    pub const fn free(role: Role, handle: Handle) -> Op {
        Op::Free { role, handle, stream: Handle::NULL }
    }

    /// None for a fork, which is no driver call.
    pub fn class(&self) -> Option<Class> {
        Some(match *self {
            Op::Init => Class::Init,
            Op::Retain { .. } => Class::Retain,
            Op::Release { legacy, .. } => Class::Release { legacy },
            Op::Reset { legacy, .. } => Class::Reset { legacy },
            Op::Flags { .. } => Class::SetFlags,
            Op::Create { .. } => Class::Create,
            Op::Destroy { .. } => Class::Destroy,
            Op::Attach => Class::Attach,
            Op::Detach { .. } => Class::Detach,
            Op::GreenCreate { .. } => Class::GreenCreate,
            Op::GreenAlias { .. } => Class::GreenAlias,
            Op::GreenDestroy { .. } => Class::GreenDestroy,
            Op::Push { .. } => Class::Push,
            Op::Pop => Class::Pop,
            Op::Set { .. } => Class::Set,
            Op::Make { kind, .. } => Class::Make(kind),
            Op::Free { role, .. } => Class::Free(role),
            Op::Use { work, .. } => Class::Use(work),
            Op::BeginCapture { .. } => Class::BeginCapture,
            Op::EndCapture { .. } => Class::EndCapture,
            Op::Export { .. } => Class::Export,
            Op::Fork { .. } => return None,
        })
    }

    /// Whether the call works in the current context, rather than managing contexts or asking.
    pub fn is_work(&self) -> bool {
        match self {
            Op::Make { kind, .. } => kind.needs_context() || kind.is_device_memory(),
            Op::Use { work, .. } => *work != Work::Ask,
            _ => false,
        }
    }

    /// Whether the call can kill a context. If the process died inside it, it is taken to have done so.
    pub fn is_lethal(&self) -> bool {
        self.class().is_some_and(Class::is_lethal)
    }

    pub fn is_ask(&self) -> bool {
        matches!(self, Op::Use { work: Work::Ask, .. })
    }

    /// The stream that the call works on. It is null for the legacy default stream, and if the call has none.
    pub fn stream(&self) -> Handle {
        match *self {
            Op::Use { ref args, .. } => {
                args.iter().find(|(role, _)| *role == Role::Stream).map_or(Handle::NULL, |(_, handle)| *handle)
            }
            Op::Free { role: Role::Stream, handle: stream, .. }
            | Op::Free { stream, .. }
            | Op::BeginCapture { stream, .. }
            | Op::EndCapture { stream }
            | Op::Make { kind: ResourceKind::Pooled, within: stream, .. } => stream,
            _ => Handle::NULL,
        }
    }

    /// The handles that the call uses or frees. A thread's default stream is nobody's resource, and is left out.
    pub fn handles(&self) -> Vec<(Role, Handle)> {
        let mut handles = self.named_handles();
        handles.retain(|named| *named != (Role::Stream, Handle::PER_THREAD_STREAM));
        handles
    }

    fn named_handles(&self) -> Vec<(Role, Handle)> {
        match *self {
            Op::Use { ref args, .. } => args.clone(),
            Op::Free { role, handle, stream } if !stream.is_null() => vec![(role, handle), (Role::Stream, stream)],
            Op::Free { role, handle, .. } | Op::Export { role, handle, .. } => vec![(role, handle)],
            Op::BeginCapture { stream, .. }
            | Op::EndCapture { stream }
            | Op::Make { kind: ResourceKind::Pooled, within: stream, .. }
                if !stream.is_null() =>
            {
                vec![(Role::Stream, stream)]
            }
            _ => Vec::new(),
        }
    }

    /// The first of them with this role. It is null if there is none, as for a default stream.
    pub fn handle(&self, wanted: Role) -> Handle {
        self.handles().into_iter().find(|(role, _)| *role == wanted).map_or(Handle::NULL, |(_, handle)| handle)
    }
}
