//! What no hook can see, read from outside: Python's names for threads, where threads stand while one hangs, and
//! calls that began before an attach. Reading a process can block, so this has a thread of its own.

mod attribute;
pub mod earlier;
mod importer;
mod memory;
mod notebook;
mod python;
mod subject;
pub mod unwind;

pub use importer::PythonStack;
pub use notebook::Notebook;
pub use subject::{Look, Sighted};

use super::procfs::Identity;
use super::region::View;
use crate::event::Pid;
use earlier::Earlier;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use subject::Subject;

/// Rounds are at least this far apart while something hangs.
const HANG_PAUSE: Duration = Duration::from_millis(250);
/// Rounds are at least this far apart while only names are wanted.
const NAME_PAUSE: Duration = Duration::from_millis(20);
/// If looking is slow, the pause grows to this many times the length of a round.
const DUTY: u32 = 20;
const LAST_PATIENCE: Duration = Duration::from_secs(2);

pub enum Errand {
    /// A process appeared, or has a new region.
    Follow(Identity, Option<Arc<View>>),
    Earlier(Pid, Box<Earlier>),
    Forget(Pid),
    /// One of its threads has made its first call.
    NewThread(Pid),
    /// When the latest long call in any process began, if one is going on.
    Hang(Option<u64>),
}

pub struct Outside {
    errands: Sender<Errand>,
    looks: Receiver<(Pid, Look)>,
    hang: Option<u64>,
}

#[derive(Default)]
struct Looker {
    subjects: BTreeMap<Pid, Subject>,
    hang: Option<u64>,
}

impl Looker {
    fn take(&mut self, errand: Errand) {
        match errand {
            Errand::Follow(identity, view) => _ = self.subjects.insert(identity.pid, Subject::new(identity, view)),
            Errand::Forget(pid) => _ = self.subjects.remove(&pid),
            Errand::Earlier(pid, earlier) => {
                if let Some(subject) = self.subjects.get_mut(&pid) {
                    subject.earlier = Some(earlier);
                }
            }
            Errand::NewThread(pid) => {
                if let Some(subject) = self.subjects.get_mut(&pid) {
                    subject.wants_names = true;
                }
            }
            Errand::Hang(since) => self.hang = since,
        }
    }

    /// Returns a value that tells one hang from the next, or None if nothing hangs.
    fn episode(&self) -> Option<u64> {
        self.hang.or(self.subjects.values().any(|subject| subject.earlier.is_some()).then_some(0))
    }

    fn has_work(&self) -> bool {
        self.episode().is_some() || self.subjects.values().any(|subject| subject.wants_names)
    }

    fn round(&mut self, out: &Sender<(Pid, Look)>) {
        let episode = self.episode();
        for (pid, subject) in &mut self.subjects {
            if let Some(look) = subject.look(episode) {
                let _ = out.send((*pid, look));
            }
        }
    }

    fn run(mut self, errands: &Receiver<Errand>, out: &Sender<(Pid, Look)>) {
        let mut due = Instant::now();
        let mut took = Duration::ZERO;
        loop {
            let patience = if self.has_work() { due.saturating_duration_since(Instant::now()) } else { Duration::MAX };
            match errands.recv_timeout(patience) {
                Ok(errand) => {
                    // What was found at the attach is told at once.
                    if let Errand::Earlier(..) = errand {
                        due = Instant::now();
                    }
                    self.take(errand);
                }
                Err(RecvTimeoutError::Disconnected) => return self.round(out),
                Err(RecvTimeoutError::Timeout) => {
                    let began = Instant::now();
                    self.round(out);
                    let pause = if self.episode().is_some() { HANG_PAUSE } else { NAME_PAUSE };
                    // One slow round says little: the first look at a process reads its interpreter's symbols.
                    let before = std::mem::replace(&mut took, began.elapsed());
                    let usual = before.min(took);
                    due = Instant::now() + pause.max((usual * DUTY).min(8 * HANG_PAUSE));
                }
            }
        }
    }
}

impl Outside {
    pub fn start() -> Outside {
        let (errands, inbox) = mpsc::channel();
        let (out, looks) = mpsc::channel();
        std::thread::spawn(move || Looker::default().run(&inbox, &out));
        Outside { errands, looks, hang: None }
    }

    pub fn send(&self, errand: Errand) {
        let _ = self.errands.send(errand);
    }

    pub fn set_hang(&mut self, since: Option<u64>) {
        if std::mem::replace(&mut self.hang, since) != since {
            self.send(Errand::Hang(since));
        }
    }

    pub fn looks(&self) -> Vec<(Pid, Look)> {
        self.looks.try_iter().collect()
    }

    /// Has it look once more and end, so that a report shows the present.
    pub fn last_looks(&mut self) -> Vec<(Pid, Look)> {
        // Dropping the sender is what tells the thread.
        self.errands = mpsc::channel().0;
        let deadline = Instant::now() + LAST_PATIENCE;
        let mut looks = Vec::new();
        while let Ok(look) = self.looks.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            looks.push(look);
        }
        looks
    }
}
