//! Empties every region often enough that nothing is overwritten, and notices when processes end.

use super::launch::Door;
use super::procfs::{self, Identity};
use super::region::View;
use super::tap::{Raw, Tap};
use crate::event::{Ending, Name, Pid, Watch, What};
use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

/// Between reads: while records are coming, and while none are.
const PAUSE: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(10));
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const COUNT_INTERVAL: Duration = Duration::from_secs(1);
const BATCH: usize = 1024;

pub enum Source {
    Launched { child: Child, name: Name, door: Door },
    Attached(Identity),
}

pub enum Order {
    /// A process that has no region: it has not started CUDA, or cannot be hooked.
    Found(Identity, Watch),
    Tap(Identity, View),
    Event(Pid, What),
    Stop,
}

/// What the pump gives the decoder.
pub enum Item {
    Found { parent: Option<Pid>, name: Option<Name>, watch: Watch },
    Tapped { parent: Option<Pid>, view: Arc<View> },
    Raw(Vec<Raw>),
    Event(What),
}

struct Followed {
    identity: Identity,
    tap: Option<Tap>,
}

struct Pump {
    processes: BTreeMap<Pid, Followed>,
    out: SyncSender<(Pid, Item)>,
}

pub fn run(mut source: Source, orders: &Receiver<Order>, out: SyncSender<(Pid, Item)>) {
    let mut pump = Pump { processes: BTreeMap::new(), out };
    let root = match &source {
        Source::Launched { child, name, .. } => {
            let identity = Identity::of(Pid(child.id())).unwrap_or(Identity::gone(Pid(child.id())));
            pump.send(identity.pid, Item::Found { parent: None, name: Some(name.clone()), watch: Watch::NoCuda });
            pump.processes.insert(identity.pid, Followed { identity, tap: None });
            identity
        }
        Source::Attached(identity) => *identity,
    };
    let (mut looked, mut counted, mut pause) = (Instant::now(), Instant::now(), PAUSE.0);
    loop {
        let first = orders.recv_timeout(pause).ok();
        let look = looked.elapsed() >= LOOK_INTERVAL;
        // Deaths are noted before the door is checked: a region that was sent is never missed.
        let ending = match &mut source {
            Source::Launched { child, .. } => child.try_wait().map_or(Some(Ending::Unknown), |status| {
                status.map(|status| {
                    status.code().map_or_else(|| Ending::Signalled(status.signal().unwrap_or(0)), Ending::Exited)
                })
            }),
            Source::Attached(_) => (look && !root.is_alive()).then_some(Ending::Unknown),
        };
        let others =
            pump.processes.values().map(|process| process.identity).filter(|identity| identity.pid != root.pid);
        let dead: Vec<Pid> = others
            .filter(|identity| (look || ending.is_some()) && !identity.is_alive())
            .map(|identity| identity.pid)
            .collect();
        let mut stop = ending.is_some();
        for order in first.into_iter().chain(orders.try_iter()) {
            stop |= matches!(order, Order::Stop);
            pump.obey(order);
        }
        if let Source::Launched { door, .. } = &mut source {
            door.arrivals().into_iter().for_each(|order| pump.obey(order));
            if ending.is_some() {
                door.survivors().into_iter().for_each(|identity| pump.obey(Order::Found(identity, Watch::NoCuda)));
            }
        }
        dead.into_iter().for_each(|pid| pump.bury(pid, Ending::Unknown));
        let count = stop || counted.elapsed() >= COUNT_INTERVAL;
        pause = if pump.read(look, count) { PAUSE.0 } else { PAUSE.1 };
        if let Some(ending) = ending {
            let dead: Vec<Pid> = pump
                .processes
                .values()
                .filter(|p| p.identity.pid != root.pid && !p.identity.is_alive())
                .map(|p| p.identity.pid)
                .collect();
            dead.into_iter().for_each(|pid| pump.bury(pid, Ending::Unknown));
            pump.bury(root.pid, ending);
        }
        if stop {
            return;
        }
        looked = if look { Instant::now() } else { looked };
        counted = if count { Instant::now() } else { counted };
    }
}

impl Pump {
    fn send(&self, pid: Pid, item: Item) {
        // If the decoder has failed, the program must still be waited for.
        let _ = self.out.send((pid, item));
    }

    fn send_raw(&self, pid: Pid, raw: Vec<Raw>) {
        let mut raw = raw.into_iter().peekable();
        while raw.peek().is_some() {
            self.send(pid, Item::Raw(raw.by_ref().take(BATCH).collect()));
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Found(identity, watch) => {
                let known = self.processes.get(&identity.pid);
                if known.is_none_or(|known| known.tap.is_none() && watch != Watch::NoCuda)
                    && (identity.is_alive() || watch != Watch::NoCuda)
                {
                    self.processes.insert(identity.pid, Followed { identity, tap: None });
                    self.send(
                        identity.pid,
                        Item::Found { parent: identity.parent, name: procfs::name(identity.pid), watch },
                    );
                }
            }
            Order::Tap(identity, view) => {
                // The process has run another program, or its agent has started a new region.
                if let Some(mut old) = self.processes.get_mut(&identity.pid).and_then(|known| known.tap.take()) {
                    let mut raw = Vec::new();
                    old.drain(true, &mut raw);
                    self.send_raw(identity.pid, raw);
                }
                let tap = Tap::new(view);
                self.send(identity.pid, Item::Tapped { parent: identity.parent, view: tap.view.clone() });
                self.processes.insert(identity.pid, Followed { identity, tap: Some(tap) });
            }
            Order::Event(pid, what) => self.send(pid, Item::Event(what)),
            Order::Stop => {}
        }
    }

    /// Returns whether there was anything to read.
    fn read(&mut self, look: bool, count: bool) -> bool {
        let mut batches = Vec::new();
        for (pid, tap) in self.processes.iter_mut().filter_map(|(pid, process)| Some((*pid, process.tap.as_mut()?))) {
            let mut raw = Vec::new();
            tap.drain(false, &mut raw);
            if look {
                tap.renew_lease();
                tap.look_at_stacks(&mut raw);
            }
            if count {
                tap.count(&mut raw);
            }
            batches.extend((!raw.is_empty()).then_some((pid, raw)));
        }
        let any = !batches.is_empty();
        batches.into_iter().for_each(|(pid, raw)| self.send_raw(pid, raw));
        any
    }

    fn bury(&mut self, pid: Pid, mut ending: Ending) {
        if let Some(mut tap) = self.processes.remove(&pid).and_then(|process| process.tap) {
            ending = if ending == Ending::Unknown { tap.ending() } else { ending };
            let mut raw = Vec::new();
            tap.drain(true, &mut raw);
            tap.autopsy(ending, &mut raw);
            tap.count(&mut raw);
            self.send_raw(pid, raw);
        }
        self.send(pid, Item::Event(What::Ended(ending)));
    }
}
