//! Reads version 1, and converts it to the live vocabulary.

mod types;

use super::{Malformed, Tables};
use crate::event::{
    Author, Caller, Code, DeviceInfo, Ending, Event, Frame, GpuMemory, GpuProcess, GpuSample, Handle, Holder, Op, Pid,
    ResourceKind, Role, Seen, Tid, Watch, What, Work,
};

pub(super) fn read_block(bytes: &[u8], tables: &mut Tables, each: &mut impl FnMut(Event)) -> Result<(), Malformed> {
    let block: types::Block<'_> = postcard::from_bytes(bytes)?;
    if block.fresh {
        *tables = Tables::default();
    }
    tables.grow(bytes.len() - block.events.len())?;
    for types::Frame { function, file, line, module, source, user } in block.frames {
        tables.add_frame(Frame { function, file, line, module, source, user })?;
    }
    for types::Origin { call, owner, holder, author, inferred, depth, frames } in block.origins {
        let holder = match holder.strip_suffix("'s runtime") {
            Some(host) => Holder::Runtime(host.into()),
            None => Holder::Direct(holder),
        };
        tables.add_origin(call, Caller { owner, holder, author: author.into(), inferred, depth }, &frames, None)?;
    }
    let mut rest = block.events;
    let mut time = 0u64;
    while !rest.is_empty() {
        let old: types::Event;
        (old, rest) = postcard::take_from_bytes(rest)?;
        time = time.wrapping_add_signed(old.elapsed);
        let origin = tables.origin(old.origin)?;
        each(Event { origin, ..Event::new(Pid::new(old.pid), Tid(old.tid), time, old.what.into()) });
    }
    Ok(())
}

impl From<types::What> for What {
    fn from(old: types::What) -> Self {
        use types::What as Old;
        match old {
            Old::Call { op, result } => Self::Call { op: op.into(), result: Code(result) },
            Old::Process { parent, name, watch } => {
                Self::Process { parent: parent.map(Pid::new), name, watch: watch.into() }
            }
            Old::Device { ordinal, name, uuid, bytes } => {
                Self::Device { ordinal, info: Box::new(DeviceInfo { name, uuid, bytes }) }
            }
            Old::ThreadNamed(name) => Self::ThreadNamed(name),
            Old::ThreadEnded => Self::ThreadEnded,
            Old::ExitBegan => Self::ExitBegan,
            Old::DriverShutDown => Self::DriverShutDown,
            Old::Ended(types::Ending::Exited(status)) => Self::Ended(Ending::Exited(status)),
            Old::Ended(types::Ending::Signalled(signal)) => Self::Ended(Ending::Signalled(signal)),
            Old::Ended(types::Ending::Unknown) => Self::Ended(Ending::Unknown),
            Old::Seen(seen) => Self::Seen(seen.into()),
            Old::Open(context) => Self::Open(Handle(context)),
            Old::Closed => Self::Closed,
            Old::Lost { lifecycle, other } => Self::Lost { lifecycle, other },
            Old::SnapshotBegan => Self::SnapshotBegan,
            Old::SnapshotEnded => Self::SnapshotEnded,
            Old::Counts { calls, pairs } => Self::Counts { calls, pairs },
            Old::Label { handle, name } => Self::Label { handle: Handle(handle), name },
            Old::Gpu(sample) => Self::Gpu(Box::new((*sample).into())),
            Old::NoGpus(reason) => Self::NoGpus(reason),
        }
    }
}

impl From<types::Op> for Op {
    fn from(old: types::Op) -> Self {
        use types::Op as Old;
        match old {
            Old::Init => Self::Init,
            Old::Retain { device, context } => Self::Retain { device, context: Handle(context) },
            Old::Release { device, legacy } => Self::Release { device, legacy },
            Old::Reset { device, legacy } => Self::Reset { device, legacy },
            Old::Flags { device, flags } => Self::Flags { device, flags },
            Old::Create { device, context } => Self::Create { device, context: Handle(context) },
            Old::Destroy { context } => Self::Destroy { context: Handle(context) },
            Old::Attach => Self::Attach,
            Old::Detach { context } => Self::Detach { context: Handle(context) },
            Old::GreenCreate { device, green } => Self::GreenCreate { device, green: Handle(green) },
            Old::GreenAlias { green, context } => Self::GreenAlias { green: Handle(green), context: Handle(context) },
            Old::GreenDestroy { green } => Self::GreenDestroy { green: Handle(green) },
            Old::Push { context } => Self::Push { context: Handle(context) },
            Old::Pop => Self::Pop,
            Old::Set { context } => Self::Set { context: Handle(context) },
            Old::Make { kind, handle, bytes, within } => {
                Self::Make { kind: kind.into(), handle: Handle(handle), bytes, within: Handle(within), flags: 0 }
            }
            Old::Free { role, handle } => Self::free(role.into(), Handle(handle)),
            Old::Use { work, args } => {
                let args = args.into_iter().map(|(role, handle)| (role.into(), Handle(handle))).collect();
                Self::Use { work: work.into(), args }
            }
            Old::Fork { child } => Self::Fork { child: Pid::new(child) },
        }
    }
}

impl From<types::Seen> for Seen {
    fn from(old: types::Seen) -> Self {
        use types::Seen as Old;
        match old {
            Old::Top(context) => Self::Top(Handle(context)),
            Old::Stack(contexts) => Self::Stack(contexts.into_iter().map(Handle).collect()),
            Old::Primary { device, context, active } => Self::Primary { device, context: Handle(context), active },
            Old::Flags { device, flags } => Self::Flags { device, flags },
            Old::Refcount { device, count } => Self::Refcount { device, count },
            Old::Context { device, context } => Self::Context { device, context: Handle(context) },
            Old::Entry { context, pushed } => Self::Entry { context: Handle(context), pushed },
            Old::References { device, count } => Self::References { device, count },
            Old::Synced => Self::Synced,
            Old::Unknown => Self::Unknown,
        }
    }
}

impl From<types::GpuSample> for GpuSample {
    fn from(old: types::GpuSample) -> Self {
        let types::GpuSample { index, name, uuid, memory, utilisation, processes } = old;
        let memory =
            memory.map(|[used, reserved, free, total]| GpuMemory { used, reserved: Some(reserved), free, total });
        let processes = processes.map(|listed| listed.into_iter().map(GpuProcess::from).collect());
        GpuSample { index, name, uuid, memory, utilisation, processes }
    }
}

impl From<types::GpuProcess> for GpuProcess {
    fn from(old: types::GpuProcess) -> Self {
        GpuProcess { pid: Pid::new(old.pid), bytes: old.bytes }
    }
}

impl From<types::Watch> for Watch {
    fn from(old: types::Watch) -> Self {
        match old {
            types::Watch::Modelled => Self::Modelled,
            types::Watch::FromStart => Self::FromStart,
            types::Watch::Attached => Self::Attached,
            types::Watch::NoCuda => Self::NoCuda,
            types::Watch::Unhooked(reason) => Self::Unhooked(reason),
        }
    }
}

impl From<types::Author> for Author {
    fn from(old: types::Author) -> Self {
        match old {
            types::Author::User => Self::User,
            types::Author::Package => Self::Package,
            types::Author::Vendor => Self::Vendor,
            types::Author::Script => Self::Script,
        }
    }
}

impl From<types::ResourceKind> for ResourceKind {
    fn from(old: types::ResourceKind) -> Self {
        match old {
            types::ResourceKind::Buffer => Self::Buffer,
            types::ResourceKind::Pitched => Self::Pitched,
            types::ResourceKind::Managed => Self::Managed,
            types::ResourceKind::Pooled => Self::Pooled,
            types::ResourceKind::Virtual => Self::Virtual,
            types::ResourceKind::Pinned => Self::Pinned,
            types::ResourceKind::Stream => Self::Stream,
            types::ResourceKind::Event => Self::Event,
            types::ResourceKind::Module => Self::Module,
            types::ResourceKind::Function => Self::Function,
            types::ResourceKind::Library => Self::Library,
        }
    }
}

impl From<types::Role> for Role {
    fn from(old: types::Role) -> Self {
        match old {
            types::Role::Context => Self::Context,
            types::Role::Memory => Self::Memory,
            types::Role::Stream => Self::Stream,
            types::Role::Event => Self::Event,
            types::Role::Module => Self::Module,
            types::Role::Function => Self::Function,
            types::Role::Other => Self::Other,
        }
    }
}

impl From<types::Work> for Work {
    fn from(old: types::Work) -> Self {
        match old {
            types::Work::Launch => Self::Launch,
            types::Work::Copy => Self::Copy,
            types::Work::Sync => Self::Sync,
            types::Work::Record => Self::Record,
            types::Work::Ask => Self::Ask,
            types::Work::Other => Self::Other,
        }
    }
}
