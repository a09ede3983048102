//! From a call's row and raw arguments to what it does.

use crate::event::calls::{Arg, Class, Row};
use crate::event::wire::{ARGS, LAST_DEFAULT_STREAM};
use crate::event::{Handle, Op, Role};

struct Arguments<'a> {
    row: &'static Row,
    values: &'a [u64; ARGS],
}

impl Arguments<'_> {
    fn get(&self, arg: Arg) -> Option<u64> {
        Some(self.values[self.row.position(arg)?])
    }

    /// An argument that every row of the call's class has.
    fn word(&self, arg: Arg) -> u64 {
        self.get(arg).unwrap_or(0)
    }

    /// The handles that it takes, without null ones and default streams.
    fn handles(&self) -> Vec<(Role, Handle)> {
        let mut handles = Vec::new();
        for (at, role) in self.row.handles() {
            if self.values[at] > LAST_DEFAULT_STREAM {
                handles.push((role, Handle(self.values[at])));
            }
        }
        handles
    }

    fn bytes(&self, succeeded: bool) -> u64 {
        let Some(rows) = self.get(Arg::Rows) else { return self.word(Arg::Bytes) };
        // Until the call succeeds, only the width of a row is known, and not its pitch.
        rows.saturating_mul(self.word(if succeeded { Arg::Pitch } else { Arg::RowBytes }))
    }

    /// What a new resource is made within.
    fn within(&self) -> Handle {
        let taken = self.get(Arg::Takes(Role::Module)).or(self.get(Arg::Takes(Role::Stream))).or(self.get(Arg::Green));
        match taken {
            Some(handle) if handle > LAST_DEFAULT_STREAM => Handle(handle),
            _ => Handle::NULL,
        }
    }
}

pub fn op(row: &'static Row, values: &[u64; ARGS], succeeded: bool) -> Op {
    let args = Arguments { row, values };
    let handle = |arg| Handle(args.word(arg));
    let made = if succeeded { handle(Arg::Made) } else { Handle::NULL };
    let (context, device) = (handle(Arg::Takes(Role::Context)), args.word(Arg::Device) as u32);
    match row.class {
        Class::Init => Op::Init,
        Class::Retain => Op::Retain { device, context: made },
        Class::Release { legacy } => Op::Release { device, legacy },
        Class::Reset { legacy } => Op::Reset { device, legacy },
        Class::SetFlags => {
            Op::Flags { device: args.get(Arg::Device).and(Some(device)), flags: args.word(Arg::Flags) as u32 }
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
        Class::Make(kind) => Op::Make { kind, handle: made, bytes: args.bytes(succeeded), within: args.within() },
        Class::Free(role) => Op::Free { role, handle: handle(Arg::Takes(role)) },
        Class::Use(work) => Op::Use { work, args: args.handles() },
    }
}
