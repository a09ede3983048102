//! PyTorch's caching allocator. It tells its profiler of every block, with the profiler off too, through two imports.
//!
//! A C++ name includes the types of its parameters, so a version that has changed them is not hooked at all.

use crate::calls::{TORCH_GIVES_UP, TORCH_REPORTS};
use crate::ledger::{PoolId, set_figures};
use crate::platform::hook_code::{Call, Handler};
use crate::platform::process;
use crate::platform::threads::Uninterrupted;
use crate::runtime::Imports;
use crate::session::{INSTALLING, Session, lock};
use crate::thread::{Thread, current};
use crate::wire::{MAX_DEVICES, PoolSlot, Site, Source};
use crate::{elf, hooks, python, races, runtime};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

const IMPORTS: Imports = Imports { library: "libc10.so", importer: "libc10_cuda.so", prefix: "_ZN3c10" };
const REPORT_USAGE: &str = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
const REPORT_OUT_OF_MEMORY: &str = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
/// The value of `c10::DeviceType::CUDA`.
const CUDA: u8 = 1;

/// The loader's count when the imports were last looked for.
static LOADS: AtomicU64 = AtomicU64::new(0);

/// What one session knows of the allocator.
pub struct Torch {
    /// By device, one more than its pool's id. It is 0 until the allocator has reported on that device.
    pools: [AtomicU16; MAX_DEVICES],
    /// It has reported figures that cannot be right, so none of them is trusted.
    is_stopped: AtomicBool,
}

impl Torch {
    pub fn new() -> Torch {
        Torch { pools: [const { AtomicU16::new(0) }; MAX_DEVICES], is_stopped: AtomicBool::new(false) }
    }

    #[inline(always)]
    fn pool(&self, device: u32) -> Option<PoolId> {
        Some(self.pools.get(device as usize)?.load(Relaxed).checked_sub(1)? as PoolId)
    }
}

/// The last three arguments of both functions.
#[derive(Clone, Copy)]
struct Totals {
    used: u64,
    reserved: u64,
    device: u32,
}

impl Totals {
    /// None unless they are of a GPU. A `c10::Device` is one byte for its type, and one for its index.
    #[inline(always)]
    fn from_arguments(call: Call, first: usize) -> Option<Totals> {
        let [kind, index, ..] = call.arg(first + 2).to_le_bytes();
        let is_gpu = kind == CUDA && usize::from(index) < MAX_DEVICES;
        is_gpu.then_some(Totals { used: call.arg(first), reserved: call.arg(first + 1), device: index.into() })
    }
}

pub fn watch(session: &Session) {
    let loads = elf::loads();
    if LOADS.load(Relaxed) == loads || !session.has_memory() {
        return;
    }
    let _guard = Uninterrupted::begin();
    let Ok(_installing) = INSTALLING.try_lock() else { return };
    LOADS.store(loads, Relaxed);
    let is_wanted = |name: &str| [REPORT_USAGE, REPORT_OUT_OF_MEMORY].contains(&name);
    elf::without_forks(|| runtime::wrap(IMPORTS, is_wanted, &mut hook_for));
    session.name_hooks();
}

fn hook_for(symbol: &str, real: usize) -> Option<usize> {
    let (name, handler) = match symbol {
        REPORT_USAGE => (TORCH_REPORTS, Handler::new(on_block)),
        _ => (TORCH_GIVES_UP, Handler::new(on_out_of_memory)),
    };
    // SAFETY: the symbol's name fixes its parameters, and the row has as many. What it returns is never read.
    unsafe { hooks::arm(hooks::find(name).or_else(|| hooks::take(name))?, real, real, handler) }
}

/// Takes `(address, size, used, reserved, device)`. The size is negative for a block that is taken back.
#[unsafe(link_section = ".text.ctxtop_hooks")]
extern "C" fn on_block(call: Call) -> u32 {
    if let Some(session) = Session::current()
        && let Some(totals) = Totals::from_arguments(call, 2)
        && !super::is_over()
    {
        count_block(session, call, totals);
    }
    call.forward()
}

#[inline(always)]
fn count_block(session: &Session, call: Call, totals: Totals) {
    let size = call.arg(1) as i64;
    if totals.used > totals.reserved || size > totals.used as i64 {
        return distrust(session, call);
    }
    let Some(id) = session.torch.pool(totals.device).or_else(|| open_pool(session, call, totals)) else { return };
    let pool = &session.region.pools[usize::from(id)];
    set_figures(pool, totals.used, totals.reserved);
    if size > 0 && pool.refused.load(Relaxed) != 0 {
        super::record_served(session, pool, size as u64);
    }
    if session.follows_tensors() || pool.has_blocks.load(Relaxed) != 0 {
        follow_block(call, id, totals.used);
    }
}

/// Names the allocator's library and no line, which is all that tells whose the pool is.
fn own_source(session: &Session, call: Call) -> Source {
    let native = elf::without_forks(|| lock(&session.interner).native(&[call.caller()]));
    call.at(Site { native, python: 0 })
}

#[cold]
fn open_pool(session: &Session, call: Call, totals: Totals) -> Option<PoolId> {
    if session.torch.is_stopped.load(Relaxed) || !session.has_memory() {
        return None;
    }
    let _guard = Uninterrupted::begin();
    let source = own_source(session, call);
    let id = session.ledger.lock()?.tensors.open_pool(source, totals.device, totals.used, totals.reserved)?;
    session.torch.pools[totals.device as usize].store(u16::from(id) + 1, Relaxed);
    Some(id)
}

#[cold]
fn distrust(session: &Session, call: Call) {
    if session.torch.is_stopped.swap(true, Relaxed) || !session.has_memory() {
        return;
    }
    for device in 0..MAX_DEVICES {
        if let Some(id) = session.torch.pool(device as u32) {
            session.region.pools[usize::from(id)].is_live.store(0, Relaxed);
        }
        session.torch.pools[device].store(0, Relaxed);
    }
    let _guard = Uninterrupted::begin();
    super::stop(session, Some(own_source(session, call)), b"its allocator reported figures that cannot be right");
}

/// Under Python the line is in Python's frames, so the long native stack in between is not looked at.
fn site_of_block(thread: &mut Thread, call: Call, pool: &PoolSlot) -> Site {
    if !python::is_running() {
        return thread.sites.of(call);
    }
    Site { python: thread.sites.python_or_waiting(), ..pool.source().site }
}

#[inline(never)]
fn follow_block(call: Call, id: PoolId, used: u64) {
    let Some(mut entered) = current::enter_outside_hooks() else { return };
    let thread = entered.thread();
    let session = thread.session;
    let address = call.arg(0);
    let bytes = (call.arg(1) as i64).max(0) as u64;
    let is_new = bytes > 0 && session.follows_tensors();
    let pool = &session.region.pools[usize::from(id)];
    let site = (is_new || session.races.is_some()).then(|| site_of_block(thread, call, pool));
    if let Some(site) = site {
        races::on_block(thread, call.at(site), address, is_new.then_some(bytes));
    }
    let Some(mut books) = session.ledger.lock() else { return };
    if bytes == 0 {
        books.tensors.take_back(address);
    }
    if let Some(unseen) = books.tensors.change_in_unseen(id, if is_new { used - bytes } else { used }) {
        books.tensors.set_unseen(id, Source::default(), unseen, process::now());
    }
    if let Some(site) = site.filter(|_| is_new) {
        books.tensors.hand_out(id, call.at(site), address, bytes, process::now());
    }
}

/// Takes `(size, used, reserved, device)`, just before PyTorch raises its error.
extern "C" fn on_out_of_memory(call: Call) -> u32 {
    if let Some(totals) = Totals::from_arguments(call, 1)
        && let Some(mut entered) = current::enter_outside_hooks()
    {
        let thread = entered.thread();
        let session = thread.session;
        let id = session.torch.pool(totals.device).or_else(|| open_pool(session, call, totals));
        let pool = id.map(|id| &session.region.pools[usize::from(id)]);
        if let Some(pool) = pool {
            set_figures(pool, totals.used, totals.reserved);
        }
        let mut site = thread.sites.of(call);
        if thread.sites.has_lacked_python {
            site = thread.sites.with_waiters(site);
        }
        super::record_refusal(thread, pool, call.at(site), totals.device, call.arg(0));
    }
    call.forward()
}

/// If the allocator has made the call at this site, its pool on the device that `device` finds.
///
/// The allocator reports nothing when it gives its cache back, so that has to be seen from the driver's side.
pub fn pool_behind(session: &Session, site: Site, device: impl FnOnce() -> u32) -> Option<&'static PoolSlot> {
    let slot = |id: PoolId| &session.region.pools[usize::from(id)];
    let any_pool = (0..MAX_DEVICES as u32).find_map(|device| session.torch.pool(device))?;
    let nodes = &session.region.nodes;
    let library = nodes.get(slot(any_pool).source().site.native as usize)?.file.load(Relaxed);
    let mut number = site.native;
    while number != 0 {
        let node = nodes.get(number as usize)?;
        if node.file.load(Relaxed) == library {
            return session.torch.pool(device()).map(slot);
        }
        number = node.caller.load(Relaxed);
    }
    None
}
