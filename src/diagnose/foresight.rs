//! What a call that a thread asks about would do, and what can be done about it.

use super::{Call, Finding, KINDS, kinds};
use crate::event::ask::Question;
use crate::event::wire::Remedy;
use crate::event::{Code, Event, Handle, Op, Role, What, Work};
use crate::world::asking::OpenQuestion;
use crate::world::races::Race;
use crate::world::rules::{self, Outcome, Reason};
use crate::world::{Context, Mark, Move, Process, World};

/// A remedy, with the context or the stream that it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cure {
    pub remedy: Remedy,
    pub handle: Handle,
}

impl Cure {
    pub const LEAVE_OUT: Cure = Cure { remedy: Remedy::LeaveOut, handle: Handle::NULL };

    /// How to leave a call out and keep its effect on the caller's stack. `after` is the process had it been made.
    pub fn leaving_out(op: &Op, call: &Mark, before: &Process, after: &Process) -> Cure {
        let depth = |process: &Process| process.threads.get(&call.tid).map_or(0, |thread| thread.stack.len());
        let pops = op.is_lethal() && depth(after) < depth(before);
        Cure { remedy: if pops { Remedy::OnlyPop } else { Remedy::LeaveOut }, handle: Handle::NULL }
    }
}

/// The context that a thread with none should have: the only live primary, unless the call's handles are another's.
fn only_primary<'a>(call: &Call<'a>) -> Option<&'a Context> {
    let process = call.process;
    let home_of = |(role, handle)| process.home_of(process.resources.find(role, handle)?);
    if let Some(home) = call.op.handles().into_iter().find_map(home_of) {
        return home.is_primary().then_some(home);
    }
    let mut primaries = process.live_contexts().filter(|context| context.is_primary());
    primaries.next().filter(|_| primaries.next().is_none())
}

/// For work that the driver has refused for its context, and that `finding` explains.
pub(super) fn cure_of_refusal(call: &Call<'_>, reason: Option<&Reason>, finding: &Finding) -> Option<Cure> {
    let Call { process, op, mark, .. } = *call;
    let is_repeatable = matches!(op, Op::Make { .. } | Op::Use { .. }) && !op.is_ask() && mark.origin.row().is_some();
    let is_refused = [Code::INVALID_CONTEXT, Code::INVALID_HANDLE].contains(&mark.result);
    if !is_repeatable || !is_refused || !kinds::is_about_the_stack(finding.kind) {
        return None;
    }
    let (remedy, context) = match reason? {
        // A stream of the wrong context takes the call with it, and waiting would break a capture.
        Reason::Elsewhere { resource, .. } if op.stream().is_default_stream() && process.captures.open.is_empty() => {
            (Remedy::Lend, process.home_of(resource)?)
        }
        Reason::EmptyStack(Some(last)) if last.how == Move::Pop && last.by.owner() != mark.owner() => {
            (Remedy::Bind, process.context_of(&last.entry)?)
        }
        Reason::EmptyStack(_) => (Remedy::Bind, only_primary(call)?),
        _ => return None,
    };
    (context.is_alive() && !context.handle.is_null()).then_some(Cure { remedy, handle: context.handle })
}

/// For a call that a capture forbids. Relaxed mode allows allocating and freeing, and syncs outside the capture.
pub(super) fn cure_of_forbidden(call: &Call<'_>) -> Option<Cure> {
    let Call { process, op, mark, .. } = *call;
    let is_allowed = match op {
        Op::Make { .. } | Op::Free { .. } => true,
        Op::Use { work: Work::Sync, .. } => !op.handle(Role::Event).is_null() || !op.stream().is_null(),
        _ => false,
    };
    let is_outside = process.captures.of(mark.tid, op.stream()).is_none();
    let cure = Cure { remedy: Remedy::Relax, handle: Handle::NULL };
    (mark.result == Code::CAPTURE_UNSUPPORTED && is_allowed && is_outside).then_some(cure)
}

/// The second access can wait only for a stream that its own thread can name, in its own context.
pub(super) fn cure_of_race(race: &Race) -> Option<Cure> {
    let handle = race.first.stream?;
    (race.can_wait && handle != Handle::PER_THREAD_STREAM).then_some(Cure { remedy: Remedy::Wait, handle })
}

/// What a call would come to.
pub struct Foresight {
    /// The findings that it would cause. Only work has more than one, which is one for each stream in its way.
    pub harms: Vec<Finding>,
    /// The world after it. It is None if the call would fail, or is work.
    pub after: Option<World>,
}

fn harm_of_failure(call: &Call<'_>) -> Option<Finding> {
    let reason = rules::explain(call.process, call.mark.tid, call.op, call.mark.result);
    if let Some(finding) = kinds::harm_to_capture(call) {
        return Some(finding);
    }
    let finding = KINDS.iter().find_map(|kind| (kind.detector)().explain_failed_call(call, reason.as_ref()))?;
    Some(Finding { cure: cure_of_refusal(call, reason.as_ref(), &finding), ..finding })
}

fn of_success(call: &Call<'_>) -> Foresight {
    let Call { world, process, op, mark } = *call;
    let mut after = world.clone();
    let what = What::Call { op: op.clone(), result: Code::SUCCESS };
    after.apply(&Event { origin: Some(mark.origin.clone()), ..Event::new(mark.pid, mark.tid, mark.time, what) });
    let mut harms = Vec::new();
    if let Some(changed) = after.process(mark.pid)
        && let Some(finding) = KINDS.iter().find_map(|kind| (kind.detector)().foresee(call, changed))
    {
        harms.push(Finding { cure: finding.cure.map(|_| Cure::leaving_out(op, mark, process, changed)), ..finding });
    }
    Foresight { harms, after: Some(after) }
}

/// While events are missing, nothing can be foreseen.
pub fn foresee(world: &World, process: &Process, open: &OpenQuestion) -> Foresight {
    let mut foresight = Foresight { harms: Vec::new(), after: None };
    if process.gaps.is_open() {
        return foresight;
    }
    let mut mark = Mark { index: world.events, ..open.call.clone() };
    match &open.question {
        Question::Work(_) => foresight.harms.extend(open.races.iter().map(|race| kinds::race_finding(race, process))),
        Question::Refused(op, result) => {
            mark.result = *result;
            foresight.harms.extend(harm_of_failure(&Call { world, process, op, mark: &mark }));
        }
        Question::Before(op) => match rules::predict(process, mark.tid, op).outcome {
            Outcome::Returns(result) if !result.is_ok() => {
                mark.result = result;
                foresight.harms.extend(kinds::harm_to_capture(&Call { world, process, op, mark: &mark }));
            }
            _ => foresight = of_success(&Call { world, process, op, mark: &mark }),
        },
    }
    for finding in &mut foresight.harms {
        super::process::complete(finding, process);
    }
    foresight
}
