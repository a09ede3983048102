use super::Kind;
use crate::diagnose::displacement::{self, Deed, Displacement};
use crate::diagnose::merge::add_or_absorb;
use crate::diagnose::{Call, Change, Detector, Finding, Fix, Level};
use crate::event::{Code, Op};
use crate::world::rules::Reason;
use crate::world::{Move, Process};

pub static KIND: Kind = Kind {
    name: "context-displaced",
    meaning: "A set, a create or cudaSetDevice replaces or buries the context that an owner had made current. Its kernels and events work only in their own context, so they then fail.",
    harm: "displaced",
    symptom: "\"invalid resource handle\"",
    fix: Fix {
        advice: "Push your context around each use and pop it after, instead of leaving it current. Or work in the primary context, as the frameworks do.",
        changes: &[
            (Change::PushAroundFailure, "push and pop the context around the call"),
            (Change::DropCulprit, "leave current what was current"),
            (Change::UsePrimary, "use the primary context"),
        ],
    },
    errors: &[Code::INVALID_HANDLE, Code::INVALID_CONTEXT],
    example: "",
    detector: || Box::new(ContextDisplaced(Vec::new())),
};

static MISPLACED: Fix = Fix {
    advice: "A stream, event or kernel belongs to the context that is current when it is made. Use the primary context instead of creating one, or make all of them with the same context pushed.",
    changes: &[(Change::UsePrimary, "use the primary context")],
};

struct ContextDisplaced(Vec<Finding>);

fn finding(level: Level, found: &Displacement<'_>, call: &Call<'_>) -> Finding {
    let victim = call.mark.owner();
    let home = found.home.name();
    let here = found.here.name();
    let summary = match found.deed {
        Deed::Moved(Move::Set) => format!(
            "{} replaced the current context, {home}, with {here}, and {victim} went on as if it had not.",
            found.by.owner()
        ),
        Deed::Moved(Move::Create | Move::Push) => format!(
            "{} buried the current context, {home}, under {here}, and {victim} went on as if it had not.",
            found.by.owner()
        ),
        Deed::Moved(_) => {
            format!("{} popped {home}, and {victim} then used it while {here} was current.", found.by.owner())
        }
        Deed::PlacedThread => format!(
            "{} made {here} current on this thread, and {victim} then used a handle of {home} there.",
            found.by.owner()
        ),
        Deed::PlacedHandle(resource) => {
            let landed_at_home = resource.context == Some(found.home.id);
            let landed = if landed_at_home { &home } else { &here };
            let used = if landed_at_home { &here } else { &home };
            let culprit = found.by.owner();
            let maker = resource.made.owner();
            let noun = resource.kind.noun();
            let summary = format!(
                "{culprit} left {landed} current, so {maker}'s {noun} belongs to that, and {victim} then used it with {used}."
            );
            return Finding { fix: &MISPLACED, ..found.finding(&KIND, level, summary) };
        }
        Deed::Nothing => format!("{victim} used a handle of {home} in {here}."),
    };
    found.finding(&KIND, level, summary)
}

impl Detector for ContextDisplaced {
    fn explain_failed_call(&self, call: &Call<'_>, reason: Option<&Reason>) -> Option<Finding> {
        Some(finding(Level::Broken, &displacement::behind_failure(call, reason)?, call))
    }

    fn foresee(&self, call: &Call<'_>, after: &Process) -> Option<Finding> {
        let Call { process, op, mark, .. } = *call;
        let placer = process.top(mark.tid)?.placer().filter(|placer| placer.owner() != mark.owner())?;
        // The runtime binds a primary again by itself.
        let home = process.current(mark.tid).filter(|home| home.is_alive() && !home.is_primary())?;
        let stays = after.current(mark.tid).is_some_and(|here| here.id == home.id);
        if !matches!(op, Op::Set { .. } | Op::Create { .. }) || stays {
            return None;
        }
        let summary = format!("{} displaced {}, which {} had made current.", mark.owner(), home.name(), placer.owner());
        let finding = Finding::new(&KIND, Level::Hazard, Some(mark), summary);
        Some(finding.about(Some(home)).made(Some(placer)).hurting([placer.owner().clone()]))
    }

    fn on_successful_call(&mut self, call: &Call<'_>) {
        // An owner that is moved out of the primary lands in a foreign context, which is another kind.
        if let Some(found) = displacement::unnoticed(call)
            && !found.crosses_devices()
            && !found.home.is_primary()
        {
            add_or_absorb(
                &mut self.0,
                finding(Level::Hazard, &found, call).hurting([call.mark.owner().clone()]).precursor(),
            );
        }
    }

    fn current_findings(&self, _process: &Process, _concluded: bool) -> Vec<Finding> {
        self.0.clone()
    }
}
