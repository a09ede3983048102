//! Each site's totals. They stand in the region, so that they outlast any flood of records.

use crate::calls::Purpose;
use crate::hash::{Map, mix};
use crate::wire::{News, Record, Site, Source, Total};
use crate::writer::{Lane, Writer};

/// The last slots are for totals with no site, so that a full table loses lines and never bytes.
const SITELESS_SLOTS: usize = 256;

/// Whose memory it is, and where.
#[derive(Clone, Copy)]
pub struct Whose {
    pub source: Source,
    pub device: u32,
    /// As in `Total`.
    pub context: u64,
    pub purpose: Purpose,
}

/// An account's slot. It stays that account's for as long as anything is counted in it.
pub type Slot = u32;

struct Account {
    whose: Whose,
    total: Total,
}

pub struct Accounts {
    /// By slot.
    all: Vec<Account>,
    slots: Map<u64, Slot>,
    free: Vec<Slot>,
    capacity: usize,
    changed: Vec<Slot>,
    /// The table has been too full for a site.
    pub has_lost_sites: bool,
}

impl Whose {
    fn id(&self) -> u64 {
        let rest = u64::from(self.device) << 32 | u64::from(self.source.hook) << 8 | self.purpose as u64;
        mix(mix(mix(0, self.source.site.pack()), self.context), rest) | 1
    }
}

impl Accounts {
    pub fn new(capacity: usize) -> Accounts {
        Accounts {
            all: Vec::new(),
            slots: Map::default(),
            free: Vec::new(),
            capacity,
            changed: Vec::new(),
            has_lost_sites: false,
        }
    }

    /// None if there is no room. Something must then be added to the account.
    pub fn open(&mut self, mut whose: Whose) -> Option<Slot> {
        if self.slots.len() >= self.capacity - SITELESS_SLOTS && !self.slots.contains_key(&whose.id()) {
            whose.source.site = Site::default();
            self.has_lost_sites = true;
        }
        let id = whose.id();
        if let Some(slot) = self.slots.get(&id) {
            return Some(*slot);
        }
        if self.slots.len() >= self.capacity || self.slots.try_reserve(1).is_err() || self.all.try_reserve(1).is_err() {
            return None;
        }
        let total = Total {
            id,
            device: whose.device,
            context: whose.context,
            purpose: whose.purpose as u8,
            ..Total::default()
        };
        let slot = self.free.pop().unwrap_or(self.all.len() as Slot);
        match self.all.get_mut(slot as usize) {
            Some(account) => *account = Account { whose, total },
            None => self.all.push(Account { whose, total }),
        }
        self.slots.insert(id, slot);
        Some(slot)
    }

    pub fn whose(&self, slot: Slot) -> Whose {
        self.all[slot as usize].whose
    }

    /// The total, to be changed.
    pub fn total(&mut self, slot: Slot) -> &mut Total {
        if !self.changed.contains(&slot) {
            self.changed.push(slot);
        }
        &mut self.all[slot as usize].total
    }

    /// Books one more allocation, which holds exactly its size.
    pub fn add(&mut self, slot: Slot, bytes: u64) {
        let total = self.total(slot);
        total.bytes += bytes;
        total.held += bytes;
        total.count += 1;
    }

    /// Gives back bytes that `add` booked. `is_gone` says that nothing is left of their allocation.
    pub fn subtract(&mut self, slot: Slot, bytes: u64, is_gone: bool) {
        let total = self.total(slot);
        total.bytes -= bytes;
        total.held -= bytes;
        total.count -= u64::from(is_gone);
    }

    /// The account in the first slot, which is the first allocation's for as long as that lives.
    pub fn first(&self) -> Option<(Whose, Total)> {
        self.all.first().map(|account| (account.whose, account.total))
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Puts what has changed into the table and the ring, and closes the accounts that are empty.
    pub fn publish(&mut self, writer: &mut Writer<'_>, tid: u32) {
        for slot in self.changed.drain(..) {
            let Account { whose, total } = &self.all[slot as usize];
            let news = News::Total { source: whose.source, total: *total };
            let cell = &writer.region.totals[slot as usize];
            cell.store(&Record { sequence: 0, time: 0, tid, news: news.clone() });
            writer.region.header.totals.store(self.all.len() as u64, std::sync::atomic::Ordering::Relaxed);
            writer.add(Lane::Detail, tid, 0, news);
            if total.count == 0 && total.held == 0 {
                cell.clear();
                self.slots.remove(&total.id);
                self.free.push(slot);
            }
        }
    }
}
