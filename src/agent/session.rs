//! One stretch of watching, with its own region. A fork or a new attach starts another.

use crate::contexts::Ledger;
use crate::share::Shared;
use crate::sites::Interner;
use crate::wire::{self, Hints, Record, Region, Ring, state};
use crate::{hooks, python, sys};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// How long an attached agent records before a reader has to renew the lease.
const FIRST_LEASE: u64 = 5_000_000_000;

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());
/// Read once, since a forked child must not take the environment's lock.
static SOCKET: OnceLock<Option<Vec<u8>>> = OnceLock::new();

fn socket_name() -> Option<Vec<u8>> {
    let path = std::env::var_os(wire::INJECTION_VARIABLE)?.into_vec();
    path.rsplit(|byte| *byte == b'/')
        .nth(1)
        .filter(|folder| folder.starts_with(wire::FOLDER_PREFIX.as_bytes()))
        .map(<[u8]>::to_vec)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy)]
pub enum Lane {
    Lifecycle,
    Detail,
}

pub struct Session {
    pub region: &'static Region,
    pub attached: bool,
    /// Whether it goes to sleep when nobody reads.
    pub leased: AtomicBool,
    pub hints: Hints,
    /// Rises when something dies, so that each first use is recorded afresh.
    pub epoch: AtomicU64,
    pub context_syncs: AtomicU64,
    pub poisoned: AtomicBool,
    /// Retains, releases and resets in progress. A refcount read meanwhile fits no record.
    pub primary_calls: AtomicU64,
    pub interner: Mutex<Interner>,
    ledger: Mutex<Ledger>,
    shared: Shared,
}

/// The right to add records and change tables. Readers see all of it or none.
pub struct Writer<'a> {
    pub region: &'static Region,
    pub ledger: MutexGuard<'a, Ledger>,
}

impl Session {
    #[inline(always)]
    pub fn current() -> Option<&'static Session> {
        // SAFETY: a session is leaked, so the pointer is null or valid for ever.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    pub fn open(attached: bool, hints: Hints) -> Option<&'static Session> {
        let shared = Shared::create()?;
        let session = Session {
            region: shared.region,
            attached,
            leased: AtomicBool::new(attached),
            hints,
            epoch: AtomicU64::new(0),
            context_syncs: AtomicU64::new(0),
            poisoned: AtomicBool::new(false),
            primary_calls: AtomicU64::new(0),
            interner: Mutex::new(Interner::new(shared.region)),
            ledger: Mutex::new(Ledger::new(hints)),
            shared,
        };
        Some(Box::leak(Box::new(session)))
    }

    /// Fills in the header, makes this the current session and tells a waiting ctxtop.
    pub fn publish(&'static self, state: u64) {
        let header = &self.region.header;
        let mut arguments = std::fs::read("/proc/self/cmdline").unwrap_or_default();
        arguments.iter_mut().filter(|byte| **byte == 0).for_each(|byte| *byte = 0x1f);
        header.arguments.store(lock(&self.interner).text(&arguments).into(), Relaxed);
        header.executable.store(lock(&self.interner).executable().into(), Relaxed);
        self.name_hooks();
        header.pid.store(std::process::id().into(), Relaxed);
        header.parent.store(sys::getppid().into(), Relaxed);
        header.attached.store(self.attached.into(), Relaxed);
        header.python.store(python::is_readable().into(), Relaxed);
        header.entry.store(crate::attach::ctxtop_attach as *const () as u64, Relaxed);
        header.lease.store(sys::now() + FIRST_LEASE, Relaxed);
        header.state.store(state, Relaxed);
        header.version.store(wire::VERSION, Relaxed);
        header.magic.store(wire::MAGIC, Release);
        if let Some(old) = Session::replace(Some(self)) {
            old.abandon();
            *lock(&old.interner) = Interner::new(old.region);
        }
        if let Some(name) = SOCKET.get_or_init(socket_name) {
            self.shared.hand_over(name);
        }
    }

    pub fn name_hooks(&self) {
        let mut interner = lock(&self.interner);
        for (slot, name) in self.region.hooks.iter().zip(hooks::names()).filter(|(slot, _)| slot.load(Relaxed) == 0) {
            slot.store(interner.text(name.as_bytes()), Release);
        }
    }

    pub fn replace(new: Option<&'static Session>) -> Option<&'static Session> {
        let old = Session::current();
        CURRENT.store(new.map_or(std::ptr::null_mut(), |new| std::ptr::from_ref(new).cast_mut()), Release);
        old
    }

    pub fn abandon(&self) {
        self.shared.abandon();
    }

    pub fn state(&self) -> u64 {
        self.region.header.state.load(Relaxed)
    }

    pub fn lease_is_over(&self) -> bool {
        self.leased.load(Relaxed) && sys::now() > self.region.header.lease.load(Relaxed)
    }

    /// Stops recording if the reader has gone, so that the program runs at full speed again.
    #[cold]
    pub fn check_lease(&self) {
        // Once exit has begun the stubs depend on the hooks, which must then stay awake.
        if self.lease_is_over() && !crate::exit::has_begun() {
            let Ok(_installing) = crate::INSTALLED.try_lock() else { return };
            if Session::current().is_some_and(|current| std::ptr::eq(current, self)) {
                hooks::open_gate(false);
                self.region.header.state.store(state::ASLEEP, Release);
            }
        }
    }

    pub fn write(&self) -> Writer<'_> {
        let ledger = lock(&self.ledger);
        let edition = &self.region.header.edition;
        edition.store(edition.load(Relaxed) | 1, Relaxed);
        fence(Release);
        Writer { region: self.region, ledger }
    }
}

fn append<const N: usize>(ring: &Ring<N>, record: &Record) {
    let head = ring.head.load(Relaxed);
    fence(Release);
    record.store(&ring.records[head as usize % N]);
    ring.head.store(head.wrapping_add(1), Release);
}

impl Writer<'_> {
    /// Returns the record's sequence number.
    pub fn add(&mut self, lane: Lane, record: Record) -> u64 {
        let sequence = self.region.header.sequence.load(Relaxed);
        let record = Record { sequence, time: sys::now(), ..record };
        match lane {
            Lane::Lifecycle => append(&self.region.lifecycle, &record),
            Lane::Detail => append(&self.region.detail, &record),
        }
        self.region.header.sequence.store(sequence.wrapping_add(1), Release);
        sequence
    }

    /// Adds a lifecycle record that is not a call.
    pub fn note(&mut self, tid: u32, kind: u16, values: &[u64]) {
        let args = std::array::from_fn(|at| values.get(at).copied().unwrap_or(0));
        self.add(Lane::Lifecycle, Record { tid, kind, args, ..Record::default() });
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let edition = &self.region.header.edition;
        edition.store((edition.load(Relaxed) | 1).wrapping_add(1), Release);
    }
}
