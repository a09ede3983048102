//! Changes of calls that may cure a finding. Each is only a candidate until the model has run it.

use super::Draft;
use crate::diagnose::Finding;
use crate::event::Name;
use crate::script::{Action, ContextName, Step};
use crate::world::Mark;

fn added(like: &Draft, action: Action) -> Draft {
    Draft { step: Step { action, ..like.step.clone() }, comment: "the fix".to_owned(), role: None }
}

fn spliced(drafts: &[Draft], at: usize, instead: impl IntoIterator<Item = Draft>) -> Vec<Draft> {
    drafts[..at].iter().cloned().chain(instead).chain(drafts[at + 1..].iter().cloned()).collect()
}

/// The contexts that exist before a step, newest first.
fn contexts_before(drafts: &[Draft], at: usize) -> Vec<ContextName> {
    let made = drafts[..at].iter().rev().filter_map(|draft| match &draft.step.action {
        Action::Create { name, .. } => Some(ContextName::Created(name.clone())),
        Action::Acquire { device } => Some(ContextName::Primary(*device)),
        _ => None,
    });
    made.collect()
}

/// Every owner takes a reference of its own before its first step, as the runtime would for it.
fn with_own_references(drafts: &[Draft]) -> Vec<Draft> {
    let mut holders: Vec<&Name> = drafts
        .iter()
        .filter(|draft| matches!(draft.step.action, Action::Acquire { .. }))
        .map(|draft| &draft.step.owner)
        .collect();
    let device = drafts.iter().find_map(|draft| draft.step.action.device()).unwrap_or(0);
    let mut changed = Vec::new();
    for draft in drafts {
        if !holders.contains(&&draft.step.owner) {
            holders.push(&draft.step.owner);
            changed.push(added(draft, Action::Acquire { device }));
        }
        changed.push(draft.clone());
    }
    changed
}

fn with_primary(drafts: &[Draft]) -> Vec<Draft> {
    let device = drafts.iter().find_map(|draft| draft.step.action.device()).unwrap_or(0);
    let primary = ContextName::Primary(device);
    let change = |draft: &Draft| match &draft.step.action {
        Action::Create { .. } => {
            vec![added(draft, Action::Acquire { device }), added(draft, Action::Set(primary.clone()))]
        }
        Action::Destroy(ContextName::Created(_)) => vec![added(draft, Action::Release { device, legacy: false })],
        Action::Push(ContextName::Created(_)) | Action::Set(ContextName::Created(_)) => {
            vec![added(draft, Action::Set(primary.clone()))]
        }
        _ => vec![draft.clone()],
    };
    with_own_references(&drafts.iter().flat_map(change).collect::<Vec<_>>())
}

/// Undoes each push, create or acquire of the culprit: at once, or `late`, after the steps of its own that follow.
fn with_counterparts(drafts: &[Draft], cause: &Draft, late: bool) -> Vec<Draft> {
    let undo = |draft: &Draft| match &draft.step.action {
        _ if std::mem::discriminant(&draft.step.action) != std::mem::discriminant(&cause.step.action)
            || draft.step.owner != cause.step.owner =>
        {
            None
        }
        Action::Push(_) => Some(Action::Pop),
        Action::Create { name, .. } => Some(Action::Destroy(ContextName::Created(name.clone()))),
        Action::Acquire { device } => Some(Action::Release { device: *device, legacy: false }),
        _ => None,
    };
    let follows = |before: &Draft, draft: &Draft| {
        late && undo(draft).is_none()
            && (&before.step.owner, &before.step.thread) == (&draft.step.owner, &draft.step.thread)
    };
    let undone = |run: &[Draft]| undo(&run[0]).map(|action| added(&run[0], action));
    drafts.chunk_by(follows).flat_map(|run| run.iter().cloned().chain(undone(run))).collect()
}

/// `finding` is the one that `drafts` give on the model, where each step is one line.
pub fn candidates(drafts: &[Draft], finding: &Finding) -> Vec<(&'static str, Vec<Draft>)> {
    let step_of = |mark: &Mark| Some(mark.origin.site()?.line? as usize - 1).filter(|at| *at < drafts.len());
    let Some(at) = finding.cause.as_ref().and_then(step_of) else { return Vec::new() };
    let (cause, failed) = (&drafts[at], finding.failed.as_ref().and_then(step_of));
    let dropped = |how| vec![(how, spliced(drafts, at, []))];
    let around_failure = |how| {
        let wrap = |at: usize, prefix: Option<Action>, context| {
            let steps = prefix.into_iter().chain([Action::Push(context)]).map(|action| added(&drafts[at], action));
            (how, spliced(drafts, at, steps.chain([drafts[at].clone(), added(&drafts[at], Action::Pop)])))
        };
        let at = failed.unwrap_or(drafts.len() - 1);
        let existing = contexts_before(drafts, at).into_iter().map(|context| wrap(at, None, context));
        existing.chain([wrap(at, Some(Action::Acquire { device: 0 }), ContextName::Primary(0))]).collect::<Vec<_>>()
    };
    let balanced = |how| [false, true].map(|late| (how, with_counterparts(drafts, cause, late))).to_vec();
    match (finding.kind.name, &cause.step.action) {
        ("reset-under-owner", Action::Reset { .. }) => dropped("drop the reset"),
        ("reset-under-owner", _) => vec![("every owner takes a reference of its own", with_own_references(drafts))],
        ("over-release", _) => dropped("drop the release"),
        ("flags-changed", _) => dropped("leave the flags alone"),
        ("stray-context", _) => dropped("do not activate the other GPU"),
        ("destroyed-under-owner" | "foreign-context", _) => vec![("use the primary context", with_primary(drafts))],
        ("context-displaced" | "wrong-device", _) => {
            let others = drafts.iter().filter(|draft| draft.step.owner != cause.step.owner).cloned().collect();
            [
                around_failure("push and pop the context around the call"),
                vec![("leave current what was current", others)],
            ]
            .concat()
        }
        ("no-current-context", _) => around_failure("make a context current on that thread"),
        ("unbalanced-stack", Action::Pop | Action::Set(_)) => dropped("pop only what you pushed"),
        ("unbalanced-stack", _) => balanced("pop after each push"),
        ("context-leak", _) => balanced("give each one back after use"),
        ("fork-after-init", _) => {
            let bound = [Action::Acquire { device: 0 }, Action::Set(ContextName::Primary(0))]
                .map(|action| added(&drafts[failed.unwrap_or(at)], action));
            vec![(
                "fork before CUDA starts",
                [cause.clone()].into_iter().chain(bound).chain(spliced(drafts, at, [])).collect(),
            )]
        }
        ("late-teardown", _) => dropped("skip the call once exit has begun"),
        _ => Vec::new(),
    }
}
