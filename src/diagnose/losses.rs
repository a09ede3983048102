//! A context's death under other owners. Three kinds share this, and differ in what killed it.

use super::finding::add_or_repeat;
use super::{Detector, Finding, Level, MOST, Moment};
use crate::event::{Author, Code, Handle, Name, Op, Role};
use crate::text;
use crate::world::rules::Reason;
use crate::world::{Context, ContextId, Mark, Move, Phase, Process};

/// Gives a kind's finding for a dead context, or None if the death is of another kind.
/// The text says whom it hit: "while torch (2 MiB) had resources in it".
pub type Describe = fn(&Context, &str) -> Option<Finding>;

pub struct Losses {
    describe: Describe,
    /// The context that the latest lethal call aimed at, and other owners that had it on a stack.
    doomed: Option<(ContextId, Vec<Name>)>,
    /// Deaths whose victims have not gone on working yet.
    waiting: Vec<(Finding, Vec<Name>)>,
    settled: Vec<Finding>,
}

/// Those who lost resources by somebody else's call, with their first resource.
fn losers<'a>(context: &'a Context, culprit: &'a Name) -> impl Iterator<Item = (&'a Name, String, &'a Mark)> {
    let known = context.holdings.0.iter().map(|(owner, holding)| (owner, holding.describe(), &holding.first));
    let older = context.old_users.iter().filter(|(owner, _)| !context.holdings.0.contains_key(*owner));
    let older = older.map(|(owner, first)| (owner, "older than the attach".to_owned(), first));
    known
        .chain(older)
        .filter(move |(owner, _, first)| *owner != culprit && first.origin.caller.author != Author::Vendor)
}

fn culprit(context: &Context) -> Option<&Mark> {
    let death = context.death.as_ref()?;
    death.theft.as_ref().or(death.by.as_ref())
}

impl Losses {
    pub fn detector(describe: Describe) -> Box<dyn Detector> {
        Box::new(Losses { describe, doomed: None, waiting: Vec::new(), settled: Vec::new() })
    }

    /// The finding for a death that hit other owners, with those who lost resources.
    fn hazard(&self, context: &Context, users: &[Name]) -> Option<(Finding, Vec<Name>)> {
        let mut losers: Vec<_> = losers(context, culprit(context)?.owner()).collect();
        losers.sort_by_key(|(.., first)| first.index);
        let whom = match (losers.is_empty(), users.is_empty()) {
            (true, true) => return None,
            (true, false) => format!("while {} still had it on a stack", text::list(users)),
            _ => format!(
                "while {} had resources in it",
                text::list(losers.iter().map(|(owner, lost, _)| format!("{owner} ({lost})")))
            ),
        };
        let owners: Vec<Name> = losers.iter().map(|(owner, ..)| (*owner).clone()).collect();
        let finding =
            (self.describe)(context, &whom)?.about(Some(context)).hurting(owners.iter().chain(users).cloned());
        Some((finding.made(losers.first().map(|(.., first)| *first).or(context.made.as_ref())), owners))
    }

    fn latest(&self, process: &Process) -> Option<(Finding, Vec<Name>)> {
        let (id, users) = self.doomed.as_ref()?;
        self.hazard(process.contexts.get(id)?, users)
    }

    /// After an attach: a handle that we never saw made is refused, and a context older than the
    /// attach has died since. The handle can only have been in that one.
    fn blame_older(&self, moment: &Moment<'_>) -> Option<Finding> {
        let Moment { process, op, mark } = *moment;
        let unknown = |role: Role, handle: Handle| {
            !handle.is_null() && role != Role::Context && process.resources.find(role, handle).is_none()
        };
        let uses_unknown = match op {
            Op::Use { args, .. } if !op.is_ask() => args.iter().any(|(role, handle)| unknown(*role, *handle)),
            Op::Free { role, handle } => unknown(*role, *handle),
            _ => false,
        };
        let refused = [Code::INVALID_VALUE, Code::INVALID_HANDLE, Code::CONTEXT_IS_DESTROYED].contains(&mark.result);
        let mut older =
            process.contexts.values().filter(|context| context.made.is_none() && context.killer().is_some());
        let context = older.next().filter(|_| uses_unknown && refused && older.next().is_none())?;
        let inferred = Some("the refused handle and the context that died are both older than the attach".to_owned());
        Some(Finding { inferred, ..self.broken(context, mark)? })
    }

    fn broken(&self, context: &Context, failed: &Mark) -> Option<Finding> {
        let is_other =
            !failed.origin.frames.is_empty() && culprit(context).is_some_and(|by| by.owner() != failed.owner());
        let whom = if is_other {
            format!("while {} still needed it", failed.owner())
        } else {
            "while it was still in use".to_owned()
        };
        let alone = || Some((self.describe)(context, &whom)?.about(Some(context)));
        Some(Finding { level: Level::Broken, ..self.hazard(context, &[]).map(|(finding, _)| finding).or_else(alone)? })
    }

    fn went_on(&mut self, mark: &Mark) {
        while let Some(at) = self.waiting.iter().position(|(_, losers)| losers.contains(mark.owner())) {
            let (finding, _) = self.waiting.remove(at);
            let inferred = format!(
                "{} went on working after losing its resources, with {} at {}",
                mark.owner(),
                mark.origin.call,
                mark.origin.place()
            );
            add_or_repeat(&mut self.settled, Finding { level: Level::Broken, inferred: Some(inferred), ..finding });
        }
    }
}

impl Detector for Losses {
    fn blame(&self, moment: &Moment<'_>, reason: Option<&Reason>) -> Option<Finding> {
        let process = moment.process;
        let Some(reason) = reason else { return self.blame_older(moment) };
        let (context, made) = match reason {
            Reason::Lost(resource) => (process.home_of(resource)?, Some(&resource.made)),
            Reason::DeadContext(id) => (process.contexts.get(id)?, None),
            // Its owner was working in the context that the destroy took off this stack.
            Reason::EmptyStack(Some(last)) if last.how == Move::Destroy => {
                let context = process.context_of(&last.entry)?;
                let hit =
                    last.by.owner() != moment.mark.owner() && context.holdings.0.contains_key(moment.mark.owner());
                (hit.then_some(context)?, None)
            }
            _ => return None,
        };
        let made = made.or_else(|| Some(&context.holdings.0.get(moment.mark.owner())?.first)).or(context.made.as_ref());
        Some(self.broken(context, moment.mark)?.made(made))
    }

    fn observe(&mut self, moment: &Moment<'_>) {
        let Moment { process, op, mark } = *moment;
        if self.doomed.is_some() {
            self.waiting.extend(self.latest(process));
            self.doomed = None;
        }
        if self.waiting.len() > MOST {
            add_or_repeat(&mut self.settled, self.waiting.remove(0).0);
        }
        // What dies during exit harms nobody, unless a call then fails.
        if process.phase > Phase::Running {
            return;
        }
        let target = match *op {
            Op::Reset { device, .. } | Op::Release { device, .. } => process.primary_context(device),
            Op::GreenDestroy { green } => {
                process.context_at(green).and_then(|green| process.primary_context(green.device?))
            }
            Op::Destroy { context } | Op::Detach { context } => process.context_at(context),
            _ if op.is_work() => return self.went_on(mark),
            _ => return,
        };
        self.doomed = target.filter(|context| context.is_alive()).map(|context| {
            let elsewhere = process.threads.iter().filter(|(tid, _)| **tid != mark.tid && !context.is_primary());
            let entries =
                elsewhere.flat_map(|(_, thread)| thread.entries()).filter(|entry| entry.handle == context.handle);
            let mut users: Vec<Name> = entries
                .filter_map(|entry| entry.placer())
                .map(|by| by.owner().clone())
                .filter(|owner| owner != mark.owner())
                .collect();
            users.sort();
            users.dedup();
            (context.id, users)
        });
    }

    fn standing(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        let waiting = self.waiting.iter().cloned().chain(self.latest(process)).map(|(finding, _)| finding);
        self.settled.iter().cloned().chain(waiting).collect()
    }
}
