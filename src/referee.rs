//! Answers the watched threads' questions: by itself under `--overrule`, and for the user under `--stop`.

use crate::capture::Answerer;
use crate::diagnose::{Analysis, Cure, Finding, Foresight, Level, foresee};
use crate::event::Op;
use crate::event::ask::{self, Question};
use crate::event::wire::{Answer, Ticket, asks};
use crate::report::Overrules;
use crate::world::asking::OpenQuestion;
use crate::world::{Mark, Process, World};
use anyhow::{Context, Result};
use std::collections::BTreeSet;

/// A thread may reuse an answer for this many milliseconds, so that a loop does not wait at each turn.
const SHORT_WHILE: u32 = 100;

/// While other threads go on, what a held call would do is foreseen afresh, at most once in this many microseconds.
const FRESH_FOR: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Stop {
    /// Before a call that would hurt another owner
    Harm,
    /// Also before every acquire, release, push, pop, set, create, destroy and reset that changes something
    Contexts,
}

/// A thread that waits for the user.
pub struct Held {
    pub call: Mark,
    pub op: Op,
    /// The finding that the call would cause.
    pub harm: Option<Finding>,
    /// The world as it would be after the call. It is the present one if the call would fail.
    pub after: World,
    /// What skipping does. It is None for a call that has to give its caller a handle.
    pub skip: Option<Cure>,
    ticket: Ticket,
    /// `Process::last_active` when the rest was foreseen, and the world's time then.
    foreseen: (u64, u64),
}

#[derive(Default)]
pub struct Referee {
    overrules: Overrules,
    stop: Option<Stop>,
    answerer: Option<Answerer>,
    held: Vec<Held>,
    /// The events of the open questions that have been answered or held.
    taken: Vec<u64>,
    /// The places of the arguments of `--overrule` that have named a fault.
    matched: BTreeSet<usize>,
}

fn answer_with(cure: Cure, harm: Option<&Finding>, milliseconds: u32) -> Answer {
    let kind = harm.map_or(0, |harm| ask::kind_number(harm.kind.name));
    Answer { remedy: Some(cure.remedy), handle: cure.handle.0, kind, milliseconds }
}

/// Whether a call that would succeed changes a context, a reference or a stack.
fn changes_contexts(op: &Op, process: &Process) -> bool {
    match *op {
        Op::Reset { device, .. } => process.is_active(device) || !process.is_complete(),
        Op::Retain { .. } | Op::Create { .. } | Op::Push { .. } | Op::Pop | Op::Set { .. } => true,
        _ => op.is_lethal(),
    }
}

impl Referee {
    pub fn new(overrules: Overrules, stop: Option<Stop>) -> Referee {
        Referee { overrules, stop, ..Referee::default() }
    }

    /// Which calls the agents are to ask about, as bits of `wire::asks`.
    pub fn asks(&self) -> u32 {
        let for_stop = match self.stop {
            None => 0,
            Some(Stop::Harm) => asks::HARM | asks::CAPTURES | asks::DISPLACING,
            Some(Stop::Contexts) => asks::HARM | asks::CAPTURES | asks::CONTEXTS,
        };
        for_stop | self.overrules.asks()
    }

    pub fn connect(&mut self, answerer: Answerer) {
        answerer.ask_about(self.asks());
        self.answerer = Some(answerer);
    }

    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    /// Turning it off lets every held thread make its call.
    pub fn set_stop(&mut self, stop: Option<Stop>) {
        self.stop = stop;
        if let Some(answerer) = &self.answerer {
            answerer.ask_about(self.asks());
        }
        while stop.is_none() && !self.held.is_empty() {
            self.make(0);
        }
    }

    /// Oldest first.
    pub fn held(&self) -> &[Held] {
        &self.held
    }

    /// Lets a held thread make its call.
    pub fn make(&mut self, index: usize) {
        if index < self.held.len() {
            let held = self.held.remove(index);
            self.send(&held.call, held.ticket, Answer::default());
        }
    }

    pub fn skip(&mut self, index: usize) -> Result<()> {
        let held = self.held.get(index).context("no thread is stopped")?;
        let cure = held.skip.context("this call cannot be skipped, since its caller needs the handle that it makes")?;
        let held = self.held.remove(index);
        self.send(&held.call, held.ticket, answer_with(cure, held.harm.as_ref(), 0));
        Ok(())
    }

    fn send(&self, call: &Mark, ticket: Ticket, answer: Answer) {
        if let Some(answerer) = &self.answerer {
            answerer.answer(call.pid, ticket, answer);
        }
    }

    /// Answers each new question, or holds its thread for the user. It must run after every batch of events.
    pub fn settle(&mut self, analysis: &Analysis) {
        let world = analysis.world();
        let mut open = Vec::new();
        for process in world.processes.values().filter(|process| process.ending.is_none()) {
            open.extend(process.questions.values().map(|question| (&**process, question)));
        }
        open.sort_by_key(|(_, question)| question.call.index);
        let is_open = |index: u64| open.iter().any(|(_, question)| question.call.index == index);
        self.taken.retain(|index| is_open(*index));
        self.held.retain(|held| is_open(held.call.index));
        for (process, question) in open {
            if !self.taken.contains(&question.call.index) {
                self.taken.push(question.call.index);
                self.decide(world, process, question);
            } else if let Some(held) = self.held.iter_mut().find(|held| held.call.index == question.call.index)
                && held.foreseen.0 != process.last_active
                && world.time >= held.foreseen.1 + FRESH_FOR
                && let Some(fresh) = Held::of(world, process, question, foresee(world, process, question))
            {
                *held = fresh;
            }
        }
    }

    fn decide(&mut self, world: &World, process: &Process, open: &OpenQuestion) {
        let foresight = foresee(world, process, open);
        if let Some(answer) = self.overruling(&foresight) {
            return self.send(&open.call, open.ticket, answer);
        }
        if self.stops_before(process, open, &foresight)
            && let Some(held) = Held::of(world, process, open, foresight)
        {
            return self.held.push(held);
        }
        let milliseconds = match open.question {
            // Whether work races depends on all the work before it.
            Question::Work(_) if self.overrules.may_name_race_at(&open.call) => 0,
            Question::Work(_) => u32::MAX,
            _ => SHORT_WHILE,
        };
        self.send(&open.call, open.ticket, Answer { milliseconds, ..Answer::default() });
    }

    /// The arguments of `--overrule` that have named no fault so far.
    pub fn unmatched(&self) -> Vec<String> {
        let texts = self.overrules.texts().enumerate();
        texts.filter(|(at, _)| !self.matched.contains(at)).map(|(_, text)| text.to_owned()).collect()
    }

    fn overruling(&mut self, foresight: &Foresight) -> Option<Answer> {
        let is_named = |harm: &&Finding| harm.cure.is_some() && !self.overrules.naming(harm).is_empty();
        let mut named = foresight.harms.iter().filter(is_named);
        let harm = named.next()?;
        // Work that has to wait for another stream too asks again.
        let milliseconds = if named.next().is_none() { SHORT_WHILE } else { 0 };
        self.matched.extend(self.overrules.naming(harm));
        Some(answer_with(harm.cure?, Some(harm), milliseconds))
    }

    fn stops_before(&self, process: &Process, open: &OpenQuestion, foresight: &Foresight) -> bool {
        let (Some(stop), Question::Before(op)) = (self.stop, &open.question) else { return false };
        let is_step = stop == Stop::Contexts && foresight.after.is_some() && changes_contexts(op, process);
        is_step || foresight.harms.iter().any(|harm| harm.level > Level::Note)
    }
}

impl Held {
    fn of(world: &World, process: &Process, open: &OpenQuestion, foresight: Foresight) -> Option<Held> {
        let Question::Before(op) = &open.question else { return None };
        let harm = foresight.harms.into_iter().find(|harm| harm.level > Level::Note);
        let after = foresight.after.unwrap_or_else(|| world.clone());
        let skip = match op {
            Op::Retain { .. } | Op::Create { .. } => None,
            Op::Make { .. } => harm.as_ref().and_then(|harm| harm.cure),
            _ => {
                let leaving_out = Cure::leaving_out(op, &open.call, process, after.process(process.pid)?);
                Some(harm.as_ref().and_then(|harm| harm.cure).unwrap_or(leaving_out))
            }
        };
        let foreseen = (process.last_active, world.time);
        Some(Held { call: open.call.clone(), op: op.clone(), harm, after, skip, ticket: open.ticket, foreseen })
    }
}
