//! The driver calls that `--races` and `--overrule` make on their own account. No hook sees them.

use crate::{hooks, stubs};
use std::sync::OnceLock;

type Function = unsafe extern "C" fn(u64, u64, u64, u64) -> u32;

/// A function of the driver's that takes up to four integers or pointers. It is found at its first use.
pub struct Own {
    pub name: &'static str,
    address: OnceLock<usize>,
}

/// What a call gives if the driver is too old to have the function.
pub const NOT_FOUND: u32 = 500;
pub const EVENT_WITHOUT_TIMING: u64 = 2;

impl Own {
    const fn new(name: &'static str) -> Own {
        Own { name, address: OnceLock::new() }
    }

    fn address(&self) -> usize {
        *self.address.get_or_init(|| stubs::left_alone(self.name).unwrap_or_else(|| hooks::real(self.name)))
    }

    pub fn exists(&self) -> bool {
        self.address() != 0
    }

    /// # Safety
    /// The arguments are what the function takes.
    pub unsafe fn call<const N: usize>(&self, arguments: [u64; N]) -> u32 {
        let [a, b, c, d] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        // SAFETY: as the caller promises. A function ignores the registers that it has no parameter for.
        unsafe { std::mem::transmute::<usize, Option<Function>>(self.address()).map_or(NOT_FOUND, |it| it(a, b, c, d)) }
    }
}

/// An argument that receives an answer.
pub fn out<T: ?Sized>(place: &mut T) -> u64 {
    std::ptr::from_mut(place).cast::<u8>() as u64
}

pub static KERNEL_NAME: Own = Own::new("cuKernelGetName");
pub static FUNCTION_NAME: Own = Own::new("cuFuncGetName");
pub static KERNEL_PARAMETER: Own = Own::new("cuKernelGetParamInfo");
pub static FUNCTION_PARAMETER: Own = Own::new("cuFuncGetParamInfo");

pub static PUSH: Own = Own::new("cuCtxPushCurrent_v2");
pub static POP: Own = Own::new("cuCtxPopCurrent_v2");
pub static SET_CURRENT: Own = Own::new("cuCtxSetCurrent");
pub static RECORD_EVENT: Own = Own::new("cuEventRecord");
pub static AWAIT_EVENT: Own = Own::new("cuStreamWaitEvent");
pub static END_EVENT: Own = Own::new("cuEventDestroy_v2");

pub static MAKE_STREAM: Own = Own::new("cuStreamCreate");
pub static MAKE_EVENT: Own = Own::new("cuEventCreate");
pub static RECORD_CONTEXT: Own = Own::new("cuCtxRecordEvent");
pub static QUERY_EVENT: Own = Own::new("cuEventQuery");
pub static SYNC_STREAM: Own = Own::new("cuStreamSynchronize");
pub static DOWNLOAD: Own = Own::new("cuMemcpyDtoHAsync_v2");
pub static COPY_ROWS: Own = Own::new("cuMemcpy2DAsync_v2");
pub static LAUNCH_HOST_FUNCTION: Own = Own::new("cuLaunchHostFunc");

pub static GRAPH_NODES: Own = Own::new("cuGraphGetNodes");
pub static NODE_TYPE: Own = Own::new("cuGraphNodeGetType");
pub static KERNEL_NODE: Own = Own::new("cuGraphKernelNodeGetParams_v2");
pub static COPY_NODE: Own = Own::new("cuGraphMemcpyNodeGetParams");
pub static FILL_NODE: Own = Own::new("cuGraphMemsetNodeGetParams");
pub static CHILD_GRAPH: Own = Own::new("cuGraphChildGraphNodeGetGraph");
pub static AWAITED_EVENT: Own = Own::new("cuGraphEventWaitNodeGetEvent");
pub static RECORDED_EVENT: Own = Own::new("cuGraphEventRecordNodeGetEvent");
