//! From a call's row and raw arguments to what it does.

use super::origins::Resolved;
use crate::event::calls::{Arg, Class, EXTERNAL_EVENT, Row, Work};
use crate::event::wire::{ARGS, LEGACY_STREAM};
use crate::event::{CaptureMode, Handle, Op, Role};

struct Arguments<'a> {
    row: &'static Row,
    values: &'a [u64; ARGS],
    is_per_thread: bool,
}

impl Arguments<'_> {
    fn get(&self, arg: Arg) -> Option<u64> {
        Some(self.values[self.row.position(arg)?])
    }

    /// An argument that every row of the call's class has.
    fn word(&self, arg: Arg) -> u64 {
        self.get(arg).unwrap_or(0)
    }

    /// The handles that it takes, without null ones and the legacy default stream.
    fn handles(&self) -> Vec<(Role, Handle)> {
        let mut handles = Vec::new();
        for (at, role) in self.row.handles() {
            let handle = if role == Role::Stream { self.stream() } else { Handle(self.values[at]) };
            if !handle.is_null() {
                handles.push((role, handle));
            }
        }
        // A blocking copy takes no stream, and runs on a default one all the same.
        if self.is_per_thread && self.get(Arg::Takes(Role::Stream)).is_none() {
            handles.push((Role::Stream, Handle::PER_THREAD_STREAM));
        }
        handles
    }

    fn bytes(&self, succeeded: bool) -> u64 {
        let Some(rows) = self.get(Arg::Rows) else { return self.word(Arg::Bytes) };
        // Until the call succeeds, only the width of a row is known, and not its pitch.
        rows.saturating_mul(self.word(if succeeded { Arg::Pitch } else { Arg::RowBytes }))
    }

    /// Null for the legacy default stream, whichever way the call names that.
    fn stream(&self) -> Handle {
        match self.word(Arg::Takes(Role::Stream)) {
            0 if self.is_per_thread => Handle::PER_THREAD_STREAM,
            LEGACY_STREAM => Handle::NULL,
            handle => Handle(handle),
        }
    }

    /// What a new resource is made within.
    fn within(&self) -> Handle {
        let taken = self.get(Arg::Takes(Role::Module)).or(self.get(Arg::Green)).or(self.get(Arg::Token));
        taken.map_or(self.stream(), Handle)
    }
}

pub fn op(resolved: &Resolved, values: &[u64; ARGS], succeeded: bool) -> Op {
    let row = resolved.row;
    let args = Arguments { row, values, is_per_thread: resolved.is_per_thread };
    let handle = |arg| Handle(args.word(arg));
    let made = if succeeded { handle(Arg::Made) } else { Handle::NULL };
    let context = handle(Arg::Takes(Role::Context));
    let device = args.word(Arg::Device) as u32;
    match row.class {
        Class::Init => Op::Init,
        Class::Retain => Op::Retain { device, context: made },
        Class::Release { legacy } => Op::Release { device, legacy },
        Class::Reset { legacy } => Op::Reset { device, legacy },
        Class::SetFlags => {
            Op::Flags { device: args.get(Arg::Device).map(|device| device as u32), flags: args.word(Arg::Flags) as u32 }
        }
        Class::Create => Op::Create { device, context: made },
        Class::Destroy => Op::Destroy { context },
        Class::Attach => Op::Attach,
        Class::Detach => Op::Detach { context },
        Class::GreenCreate => Op::GreenCreate { device, green: made },
        Class::GreenAlias => Op::GreenAlias { green: handle(Arg::Green), context: made },
        Class::GreenDestroy => Op::GreenDestroy { green: handle(Arg::Green) },
        Class::Push => Op::Push { context },
        Class::Pop => Op::Pop,
        Class::Set => Op::Set { context },
        Class::Make(kind) => Op::Make {
            kind,
            // Registered memory has no new handle, but the address that it was given.
            handle: args.get(Arg::Takes(Role::Memory)).map_or(made, Handle),
            bytes: args.bytes(succeeded),
            within: args.within(),
            flags: args.word(Arg::Flags) as u32,
        },
        Class::Free(role) => Op::Free {
            role,
            handle: handle(Arg::Takes(role)),
            stream: if role == Role::Stream { Handle::NULL } else { args.stream() },
        },
        Class::BeginCapture => {
            let mode = CaptureMode::ALL.get(args.word(Arg::CaptureMode) as u32 as usize);
            Op::BeginCapture { stream: args.stream(), mode: mode.copied().unwrap_or(CaptureMode::Global) }
        }
        Class::EndCapture => Op::EndCapture { stream: args.stream() },
        Class::Export => {
            let role = if args.get(Arg::Takes(Role::Event)).is_some() { Role::Event } else { Role::Memory };
            Op::Export { role, handle: handle(Arg::Takes(role)), token: handle(Arg::MadeToken) }
        }
        Class::Use(_) if args.word(Arg::EventFlags) as u32 & EXTERNAL_EVENT != 0 => {
            Op::Use { work: Work::Other, args: args.handles() }
        }
        Class::Use(work) => Op::Use { work, args: args.handles() },
    }
}
