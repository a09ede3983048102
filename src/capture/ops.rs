//! From a function's name and raw arguments to what the call does.

use crate::event::wire::{ARGS, Class, base_name};
use crate::event::{Handle, Op, ResourceKind, Role, Work};
use std::collections::HashMap;
use std::sync::LazyLock;

/// For each function, a letter for each argument that is a handle. `tools/signatures.py` writes it.
static SIGNATURES: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| include_str!("signatures.txt").lines().filter_map(|line| line.split_once(' ')).collect());

/// One hooked function, ready to decode calls.
pub struct Function {
    name: String,
    class: Class,
    roles: Vec<(usize, Role)>,
}

fn role(letter: char) -> Option<Role> {
    Some(match letter {
        'c' => Role::Context,
        'm' => Role::Memory,
        's' => Role::Stream,
        'e' => Role::Event,
        'o' => Role::Module,
        'f' => Role::Function,
        _ => return None,
    })
}

impl Function {
    pub fn named(name: &str) -> Function {
        let versioned = name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let letters =
            SIGNATURES.get(versioned).or_else(|| SIGNATURES.get(base_name(name))).copied().unwrap_or_default();
        let roles =
            letters.chars().take(ARGS).enumerate().filter_map(|(at, letter)| Some((at, role(letter)?))).collect();
        Function { name: name.to_owned(), class: Class::of(name), roles }
    }

    pub fn pushes(&self) -> bool {
        self.class == Class::Push
    }

    pub fn is_green(&self) -> bool {
        self.class == Class::GreenCreate
    }

    pub fn op(&self, args: &[u64; ARGS], succeeded: bool) -> Op {
        let (first, device) = (Handle(args[0]), |at: usize| args[at] as u32);
        let made = if succeeded { first } else { Handle::NULL };
        let legacy = !self.name.contains("_v");
        match self.class {
            Class::Init => Op::Init,
            Class::Retain => Op::Retain { device: device(1), context: made },
            Class::Release => Op::Release { device: device(0), legacy },
            Class::Reset => Op::Reset { device: device(0), legacy },
            Class::PrimaryFlags => Op::Flags { device: Some(device(0)), flags: args[1] as u32 },
            Class::ContextFlags => Op::Flags { device: None, flags: args[0] as u32 },
            Class::Create => Op::Create { device: device(Class::device_argument(&self.name)), context: made },
            Class::Destroy => Op::Destroy { context: first },
            Class::Attach => Op::Attach,
            Class::Detach => Op::Detach { context: first },
            Class::GreenCreate => Op::GreenCreate { device: device(2), green: made },
            Class::GreenAlias => Op::GreenAlias { green: Handle(args[1]), context: made },
            Class::GreenDestroy => Op::GreenDestroy { green: first },
            Class::Push => Op::Push { context: first },
            Class::Pop => Op::Pop,
            Class::Set => Op::Set { context: first },
            Class::Make | Class::Lookup => self.make(args, made),
            Class::Free | Class::Runtime => {
                self.freed().map_or_else(|| self.using(Work::Other, args), |role| Op::Free { role, handle: first })
            }
            Class::Launch => self.using(Work::Launch, args),
            Class::Copy => self.using(Work::Copy, args),
            Class::Sync => self.using(Work::Sync, args),
            Class::Ask => self.using(Work::Ask, args),
            Class::Plain if self.name.starts_with("cuEventRecord") => self.using(Work::Record, args),
            Class::Plain => self.using(Work::Other, args),
        }
    }

    fn using(&self, work: Work, args: &[u64; ARGS]) -> Op {
        // Streams 1 and 2 are the default stream's other names.
        let real = self.roles.iter().filter(|(at, _)| args[*at] > 2);
        Op::Use { work, args: real.map(|(at, role)| (*role, Handle(args[*at]))).collect() }
    }

    fn make(&self, args: &[u64; ARGS], handle: Handle) -> Op {
        let (kind, bytes, within) = match base_name(&self.name) {
            "cuMemAlloc" => (ResourceKind::Buffer, args[1], 0),
            // Until the call succeeds, only the width of a row is known, and not its pitch.
            "cuMemAllocPitch" => {
                (ResourceKind::Pitched, args[if handle.is_null() { 2 } else { 1 }].saturating_mul(args[3]), 0)
            }
            "cuMemAllocManaged" => (ResourceKind::Managed, args[1], 0),
            "cuMemAllocAsync" => (ResourceKind::Pooled, args[1], args[2]),
            "cuMemAllocFromPoolAsync" => (ResourceKind::Pooled, args[1], args[3]),
            "cuMemCreate" => (ResourceKind::Virtual, args[1], 0),
            "cuMemAllocHost" | "cuMemHostAlloc" => (ResourceKind::Pinned, args[1], 0),
            "cuModuleGetFunction" => (ResourceKind::Function, 0, args[1]),
            "cuKernelGetFunction" => (ResourceKind::Function, 0, 0),
            name if name.contains("Stream") => (ResourceKind::Stream, 0, 0),
            name if name.contains("Event") => (ResourceKind::Event, 0, 0),
            name if name.contains("Library") => (ResourceKind::Library, 0, 0),
            _ => (ResourceKind::Module, 0, 0),
        };
        Op::Make { kind, handle, bytes, within: Handle(if within > 2 { within } else { 0 }) }
    }

    fn freed(&self) -> Option<Role> {
        Some(match base_name(&self.name) {
            "cuMemFree" | "cuMemFreeAsync" | "cuMemFreeHost" | "cudaFree" | "cudaFreeAsync" | "cudaFreeHost" => {
                Role::Memory
            }
            "cuStreamDestroy" | "cudaStreamDestroy" => Role::Stream,
            "cuEventDestroy" | "cudaEventDestroy" => Role::Event,
            "cuModuleUnload" => Role::Module,
            "cuMemRelease" | "cuLibraryUnload" => Role::Other,
            _ => return None,
        })
    }
}
