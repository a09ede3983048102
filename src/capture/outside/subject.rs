//! One process that is looked at from outside, with what has been told of it already.

use super::earlier::{self, Earlier};
use super::memory::Remote;
use super::python::{Interpreter, Thread};
use crate::blame::{NativeFrame, Stack};
use crate::capture::procfs::{self, Identity};
use crate::capture::region::View;
use crate::event::Name;
use crate::event::wait::{Began, WaitNews};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A call has this name if its function could not be identified.
const UNNAMED: &str = "a driver call";
/// Of the threads of one process, at most this many are told with their frames.
const MOST_PLACED: usize = 64;

pub struct Sighted {
    /// It is None for the main thread.
    pub tid: Option<u32>,
    /// The driver's function, which is empty outside the driver, and the stack.
    pub place: Option<(Name, Stack)>,
    pub news: WaitNews,
}

pub struct Look {
    pub time: u64,
    pub rank: Option<u32>,
    pub sighted: Vec<Sighted>,
}

/// Why an interpreter was searched for.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    ForNames,
    ForHang(u64),
}

/// A call from before the attach that has been reported.
struct ToldCall {
    place: (Name, Stack),
    /// The time of the latest report.
    time: u64,
}

pub struct Subject {
    identity: Identity,
    view: Option<Arc<View>>,
    pub earlier: Option<Box<Earlier>>,
    pub wants_names: bool,
    python: Option<Interpreter>,
    driver: Vec<Range<u64>>,
    /// An interpreter may be loaded at any time, so it is searched for again with each new hang.
    searched: Option<Search>,
    main: u32,
    rank: Option<u32>,
    /// The hang that `told` is about.
    episode: Option<u64>,
    told: HashMap<u32, Thread>,
    calls: HashMap<u32, ToldCall>,
}

impl Subject {
    pub fn new(identity: Identity, view: Option<Arc<View>>) -> Subject {
        Subject {
            identity,
            wants_names: view.is_some(),
            view,
            earlier: None,
            python: None,
            driver: Vec::new(),
            searched: None,
            main: identity.pid.0,
            rank: None,
            episode: None,
            told: HashMap::new(),
            calls: HashMap::new(),
        }
    }

    /// Of the processes with no agent only a launcher's ranks matter, and not the workers that inherit their numbers.
    fn search(&mut self, memory: &Remote) {
        let pid = self.identity.pid;
        // `/proc` has only what a process inherited. An agent has read what the process has set since.
        self.rank = self.view.as_ref().and_then(|view| view.rank()).or_else(|| procfs::rank(pid));
        let is_rank = self.rank.is_some() && self.identity.parent.and_then(procfs::rank) != self.rank;
        if self.view.is_some() || is_rank {
            let mappings = procfs::mappings(pid);
            self.python = Interpreter::find(pid, memory, &mappings);
            self.driver = earlier::driver_code(&mappings);
            self.main = procfs::own_tid(pid, pid.0);
        }
    }

    /// A thread that runs can be read half-way through a change, so its frames count only if they are read twice.
    fn threads(&mut self, episode: Option<u64>) -> Option<Vec<Thread>> {
        let memory = Remote::open(self.identity.pid)?;
        let search = episode.map_or(Search::ForNames, Search::ForHang);
        if self.python.is_none() && self.searched != Some(search) {
            self.searched = Some(search);
            self.search(&memory);
        }
        let python = self.python.as_ref()?;
        let mut threads = python.threads(&memory, self.main, &self.driver, episode.is_some());
        if episode.is_some() {
            let again = python.threads(&Remote::open(self.identity.pid)?, self.main, &self.driver, true);
            for thread in threads.iter_mut().filter(|thread| !again.contains(thread)) {
                thread.frames = Vec::new();
                thread.about.holds_gil = false;
            }
        }
        Some(threads)
    }

    fn sight(&self, tid: u32, place: Option<(Name, Stack)>, news: WaitNews) -> Sighted {
        Sighted { tid: (tid != self.main).then_some(tid), place, news }
    }

    /// Joins a call's native callers to its thread's Python frames, which take over at the interpreter's loop.
    fn stack_of(&self, call: &earlier::Call, threads: &[Thread]) -> Stack {
        let mut stack = Stack::default();
        if let Some(thread) = threads.iter().find(|thread| thread.tid == call.tid) {
            stack.python = thread.frames.clone();
        }
        for caller in &call.callers {
            let is_in_loop = self.python.as_ref().is_some_and(|python| python.eval_loop.contains(&caller.address));
            if is_in_loop && !stack.python.is_empty() {
                break;
            }
            stack.native.push(NativeFrame { object: caller.object.clone(), stamp: 0, address: caller.position });
        }
        stack
    }

    /// Reports each call from before the attach: that it has ended, that it goes on, or that it exists.
    fn tell_earlier(&mut self, threads: &[Thread], time: u64, sighted: &mut Vec<Sighted>) {
        let Some(mut earlier) = self.earlier.take() else { return };
        let Some(view) = self.view.clone() else { return };
        for call in earlier.take_ended(&view) {
            if self.calls.remove(&call.tid).is_some() {
                sighted.push(self.sight(call.tid, None, WaitNews::Ended(None)));
            }
        }
        let mut calls: Vec<_> = earlier.calls.values().collect();
        // One that may hold the lock comes first, so that the others are seen to be behind it.
        let order = |call: &earlier::Call| crate::event::calls::find(call.name.as_deref()?)?.order;
        calls.sort_by_key(|call| order(call) != Some(crate::event::calls::Order::DrainsWithLock));
        for call in calls {
            if let Some(told) = self.calls.get_mut(&call.tid) {
                let news = WaitNews::Spent((time - told.time) / 1000);
                told.time = time;
                let place = told.place.clone();
                sighted.push(self.sight(call.tid, Some(place), news));
                continue;
            }
            let place = (call.name.as_deref().unwrap_or(UNNAMED).into(), self.stack_of(call, threads));
            self.calls.insert(call.tid, ToldCall { place: place.clone(), time });
            sighted.push(self.sight(call.tid, Some(place), WaitNews::Began(Began::default())));
        }
        self.earlier = (!earlier.calls.is_empty()).then_some(earlier);
    }

    /// Returns what is new since the last look. An `episode` means that something hangs, so frames are read too.
    pub fn look(&mut self, episode: Option<u64>) -> Option<Look> {
        let is_wanted = std::mem::take(&mut self.wants_names) || episode.is_some();
        if !is_wanted || !self.identity.is_alive() {
            return None;
        }
        let known_rank = self.rank;
        let threads = self.threads(episode).unwrap_or_default();
        let time = crate::capture::now();
        let mut sighted = Vec::new();
        self.tell_earlier(&threads, time, &mut sighted);
        self.tell_threads(threads, episode, &mut sighted);
        let rank = if self.rank == known_rank { None } else { self.rank };
        (rank.is_some() || !sighted.is_empty()).then_some(Look { time, rank, sighted })
    }

    /// Reports each Python thread that has changed. During a hang any change counts, and otherwise only a new name.
    fn tell_threads(&mut self, threads: Vec<Thread>, episode: Option<u64>, sighted: &mut Vec<Sighted>) {
        let mut told = std::mem::take(&mut self.told);
        // A new hang has every thread reported afresh.
        if episode.is_some() && self.episode != episode {
            self.episode = episode;
            told.clear();
        }
        // The main thread is the last in Python's list.
        for (at, mut thread) in threads.into_iter().rev().enumerate() {
            let before = told.remove(&thread.tid);
            thread.about.name = thread.about.name.or(before.as_ref().and_then(|before| before.about.name.clone()));
            if at >= MOST_PLACED {
                thread.frames.clear();
            }
            let is_news = before.is_none_or(|before| match episode {
                Some(_) => before != thread,
                None => before.about.name != thread.about.name,
            });
            if is_news {
                let stack = Stack { python: thread.frames.clone(), ..Stack::default() };
                let place = (!thread.frames.is_empty()).then_some(("".into(), stack));
                sighted.push(self.sight(thread.tid, place, WaitNews::Python(thread.about.clone())));
            }
            self.told.insert(thread.tid, thread);
        }
    }
}
