//! Who holds how much memory. It is counted here, where no call can be missed.

mod accounts;
mod buffers;
mod mappings;
mod pools;
mod tensors;
#[cfg(test)]
mod tests;

pub use accounts::Whose;
pub use buffers::Buffer;
pub use mappings::Serial;
pub use pools::Pooled;

pub use tensors::{PoolId, set_figures};

use crate::platform::threads;
use crate::wire::Region;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard};

/// The lock is given up on after this many attempts, about two seconds.
const PATIENCE: u32 = 20_000;

pub struct Books {
    pub accounts: accounts::Accounts,
    pub buffers: buffers::Buffers,
    pub mappings: mappings::Mappings,
    pub pools: pools::Pools,
    pub tensors: tensors::Tensors,
}

pub struct Ledger {
    books: Mutex<Books>,
    /// A signal handler has jumped away from a thread that held the lock.
    is_abandoned: AtomicBool,
    /// After how many more syncs the pools are read. A pool gives memory back only at a sync after a free.
    pub syncs_to_check: AtomicU32,
}

impl Ledger {
    pub fn new(region: &'static Region, slots: usize) -> Ledger {
        let books = Books {
            accounts: accounts::Accounts::new(slots),
            buffers: Default::default(),
            mappings: Default::default(),
            pools: Default::default(),
            tensors: tensors::Tensors::new(region),
        };
        Ledger { books: Mutex::new(books), is_abandoned: AtomicBool::new(false), syncs_to_check: AtomicU32::new(0) }
    }

    /// Blocking signals would cost more than a pooled allocation does, so this never waits for ever instead.
    pub fn lock(&self) -> Option<MutexGuard<'_, Books>> {
        for attempt in 0..PATIENCE {
            if self.is_abandoned.load(Relaxed) {
                return None;
            }
            if let Ok(books) = self.books.try_lock() {
                return Some(books);
            }
            threads::give_way(attempt);
        }
        self.is_abandoned.store(true, Relaxed);
        None
    }
}
