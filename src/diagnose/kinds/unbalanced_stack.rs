use super::Kind;
use crate::diagnose::displacement;
use crate::diagnose::finding::add_or_repeat;
use crate::diagnose::{Detector, Finding, Level, MOST, Moment};
use crate::event::{Author, Code, Handle, Op, Tid};
use crate::world::rules::Reason;
use crate::world::{Entry, Mark, Move, Process, Thread};

pub static KIND: Kind = Kind {
    name: "unbalanced-stack",
    meaning: "A push has no pop, or an owner pops an entry that is not its own. Everyone who works on that thread afterwards is in the wrong context, or in none.",
    fix: "Pop exactly once for each push, on every path: use try/finally, a with block or a scope guard.",
    errors: &[Code::INVALID_HANDLE, Code::INVALID_CONTEXT],
    detector: || Box::<UnbalancedStack>::default(),
};

#[derive(Default)]
struct UnbalancedStack {
    /// From threads that have ended.
    left_behind: Vec<Finding>,
    /// Other owners' entries that were popped and have not been put back.
    taken: Vec<(Tid, Handle, Finding)>,
}

fn foreign_pop(level: Level, process: &Process, entry: &Entry, by: &Mark) -> Finding {
    let whose = entry.placer().map_or("another owner", |placer| placer.owner());
    let summary = format!("{} popped the context that {whose} had made current.", by.owner());
    Finding::new(&KIND, level, Some(by), summary).about(process.context_of(entry)).made(entry.placer())
}

/// The pushes that are open on a thread and should not be. `over` says that no pop will come.
fn open_pushes(process: &Process, thread: &Thread, over: bool) -> Vec<Finding> {
    let mut sites: Vec<(usize, &Mark, usize)> = Vec::new();
    for (depth, push) in thread.stack.iter().enumerate().filter_map(|(depth, entry)| Some((depth, entry.pushed_by()?)))
    {
        match sites.iter().position(|(_, first, _)| first.origin.same_site(&push.origin)) {
            Some(at) => sites[at].2 += 1,
            None if sites.len() < MOST => sites.push((depth, push, 1)),
            None => {}
        }
    }
    let judge = |(depth, push, count): (usize, &Mark, usize)| {
        let (entry, owner) = (&thread.stack[depth], push.owner());
        let beneath = depth.checked_sub(1).map(|below| &thread.stack[below]);
        let buried = beneath.and_then(Entry::placer).map(Mark::owner).filter(|other| *other != owner);
        let context = process.context_of(entry);
        let finding = |summary| {
            let finding =
                Finding::new(&KIND, Level::Hazard, Some(push), summary).about(context).hurting(buried.cloned());
            finding.made(beneath.and_then(Entry::placer))
        };
        if count >= if over { 2 } else { 3 } {
            return Some(finding(format!(
                "{owner} pushes a context here without popping it, so the stack keeps growing."
            )));
        }
        // One push at the start, for the whole life of a thread, harms nobody.
        let hides = beneath.is_some_and(|below| below.handle != entry.handle) || entry.replaced;
        let buried = buried.filter(|_| over && hides)?;
        Some(finding(format!("{owner} pushed a context over {buried}'s, and never popped it.")).precursor())
    };
    sites.into_iter().filter_map(judge).collect()
}

impl Detector for UnbalancedStack {
    fn blame(&self, moment: &Moment<'_>, reason: Option<&Reason>) -> Option<Finding> {
        let Moment { process, op, mark } = *moment;
        if let Some(Reason::EmptyStack(last)) = reason {
            return match last {
                Some(last) if last.how == Move::Pop && !last.entry.may_belong_to(last.by.owner()) => {
                    Some(foreign_pop(Level::Broken, process, &last.entry, &last.by))
                }
                // Popping until it fails is also how a stack is emptied on purpose.
                _ if *op == Op::Pop => Some(Finding::new(
                    &KIND,
                    Level::Note,
                    Some(mark),
                    format!("{} popped an empty stack.", mark.owner()),
                )),
                _ => None,
            };
        }
        let found = displacement::behind_failure(moment, reason)?;
        let left = process.threads.get(&mark.tid)?.departure_of(found.home.handle)?;
        match found.how? {
            Move::Push => {
                let summary = format!(
                    "{} pushed {} and did not pop it, so {} was no longer in {}.",
                    found.by.owner(),
                    found.here.name(),
                    mark.owner(),
                    found.home.name()
                );
                Some(found.finding(&KIND, Level::Broken, summary))
            }
            Move::Pop if !left.entry.may_belong_to(left.by.owner()) => {
                Some(foreign_pop(Level::Broken, process, &left.entry, &left.by))
            }
            _ => None,
        }
    }

    fn observe(&mut self, moment: &Moment<'_>) {
        let Moment { process, op, mark } = *moment;
        match *op {
            Op::Pop | Op::Set { context: Handle::NULL } if !process.is_over() => {
                // The runtime binds its primary again by itself. Only a pushed entry is really missed.
                let top =
                    process.top(mark.tid).filter(|top| top.pushed_by().is_some() && !top.may_belong_to(mark.owner()));
                if let Some(top) = top.filter(|_| self.taken.len() < MOST) {
                    let finding = foreign_pop(Level::Hazard, process, top, mark)
                        .hurting(top.placer().map(|by| by.owner().clone()));
                    self.taken.push((mark.tid, top.handle, finding.precursor()));
                }
            }
            Op::Push { context } | Op::Set { context } => {
                self.taken.retain(|(tid, handle, _)| (*tid, *handle) != (mark.tid, context))
            }
            _ => {}
        }
    }

    /// A push that broke a call but was popped after all only buried the context for a while.
    fn revise(&self, finding: &mut Finding, process: &Process) {
        let (Some(Move::Push), Some(push), Some(failed)) = (finding.moved, &finding.cause, &finding.failed) else {
            return;
        };
        let is_open = |thread: &Thread| {
            thread.stack.iter().filter_map(Entry::pushed_by).any(|open| open.origin.same_site(&push.origin))
        };
        if process.threads.get(&push.tid).is_some_and(|thread| !is_open(thread)) {
            finding.summary = format!(
                "{} pushed its context over the one that {} needed, and {} ran before the pop.",
                push.owner(),
                failed.owner(),
                failed.owner()
            );
            finding.kind = &super::context_displaced::KIND;
            finding.kind.fix.clone_into(&mut finding.fix);
        }
    }

    fn thread_ends(&mut self, process: &Process, tid: Tid) {
        for finding in process.threads.get(&tid).into_iter().flat_map(|thread| open_pushes(process, thread, true)) {
            add_or_repeat(&mut self.left_behind, finding);
        }
    }

    fn standing(&self, process: &Process, concluded: bool) -> Vec<Finding> {
        let open = process.threads.iter().flat_map(|(tid, thread)| {
            // Any other thread may be cut off by exit between a push and its pop.
            let scripted = thread.last_call.as_ref().is_some_and(|last| last.origin.caller.author == Author::Script);
            open_pushes(process, thread, concluded && (tid.0 == process.pid.0 || scripted))
        });
        self.left_behind
            .iter()
            .cloned()
            .chain(open)
            .chain(self.taken.iter().map(|(.., finding)| finding.clone()))
            .collect()
    }
}
