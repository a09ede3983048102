//! The ranges that a copy or a fill touches, from the structures that describe them.

use crate::calls::HOST_MEMORY;

/// An end of a copy that is an array has no address.
const ARRAY_MEMORY: u32 = 3;

/// One end of a `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Plane {
    pub x: u64,
    pub y: u64,
    pub memory: u32,
    pub host: u64,
    pub device: u64,
    pub array: u64,
    pub pitch: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy2D {
    pub from: Plane,
    pub to: Plane,
    pub width: u64,
    pub height: u64,
}

/// One end of a `CUDA_MEMCPY3D`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Volume {
    x: u64,
    y: u64,
    z: u64,
    level: u64,
    memory: u32,
    host: u64,
    device: u64,
    array: u64,
    reserved: u64,
    pitch: u64,
    height: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3D {
    from: Volume,
    to: Volume,
    width: u64,
    height: u64,
    depth: u64,
}

/// A `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Fill {
    to: u64,
    pitch: u64,
    value: u32,
    element_size: u32,
    width: u64,
    height: u64,
}

/// The first bytes that a copy moves. Of rows that have gaps between them, that is only the first row.
#[derive(Clone, Copy)]
pub struct Moved {
    /// It is 0 for an array.
    pub to: u64,
    /// It is 0 for an array too, and for a fill.
    pub from: u64,
    pub bytes: u64,
}

impl Plane {
    fn start(self) -> u64 {
        let base = match self.memory {
            ARRAY_MEMORY => return 0,
            HOST_MEMORY => self.host,
            _ => self.device,
        };
        base.wrapping_add(self.y.wrapping_mul(self.pitch)).wrapping_add(self.x)
    }
}

impl Copy2D {
    pub fn moved(self) -> Moved {
        let rows = if self.from.pitch == self.width && self.to.pitch == self.width { self.height } else { 1 };
        Moved { to: self.to.start(), from: self.from.start(), bytes: self.width.saturating_mul(rows) }
    }
}

impl Volume {
    fn first_layer(self) -> Plane {
        let Volume { x, memory, host, device, array, pitch, .. } = self;
        Plane { x, y: self.z.wrapping_mul(self.height).wrapping_add(self.y), memory, host, device, array, pitch }
    }
}

impl Copy3D {
    pub fn moved(self) -> Moved {
        Copy2D { from: self.from.first_layer(), to: self.to.first_layer(), width: self.width, height: self.height }
            .moved()
    }
}

impl Fill {
    pub fn moved(self) -> Moved {
        Moved { to: self.to, from: 0, bytes: self.width.saturating_mul(self.element_size.into()) }
    }
}
