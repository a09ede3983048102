//! Changes of calls that may cure a finding. Each is only a candidate until the model has run it.

use super::Draft;
use crate::diagnose::{Change, Finding};
use crate::event::{CaptureMode, Name, Ordinal};
use crate::script::{Action, ContextName, Step};
use crate::world::Mark;

fn added(like: &Draft, action: Action) -> Draft {
    Draft { step: Step { action, ..like.step.clone() }, comment: "the fix".to_owned(), role: None }
}

fn spliced(drafts: &[Draft], at: usize, instead: &[Draft]) -> Vec<Draft> {
    [&drafts[..at], instead, &drafts[at + 1..]].concat()
}

fn first_device(drafts: &[Draft]) -> Ordinal {
    drafts.iter().find_map(|draft| draft.step.action.device()).unwrap_or(0)
}

/// Every owner takes a reference of its own before its first step, as the runtime would for it.
fn with_own_references(drafts: &[Draft]) -> Vec<Draft> {
    let mut owners: Vec<&Name> = Vec::new();
    let mut changed = Vec::new();
    for draft in drafts {
        if !owners.contains(&&draft.step.owner) {
            owners.push(&draft.step.owner);
            if !matches!(draft.step.action, Action::Acquire { .. }) {
                changed.push(added(draft, Action::Acquire { device: first_device(drafts) }));
            }
        }
        changed.push(draft.clone());
    }
    changed
}

/// `place` makes the primary current: by a set, or by a push where pops follow.
fn with_primary(drafts: &[Draft], place: fn(ContextName) -> Action) -> Vec<Draft> {
    let device = first_device(drafts);
    let mut changed = Vec::new();
    for draft in drafts {
        let placed = added(draft, place(ContextName::Primary(device)));
        match &draft.step.action {
            Action::Create { .. } => changed.extend([added(draft, Action::Acquire { device }), placed]),
            Action::Destroy(ContextName::Created(_)) => {
                changed.push(added(draft, Action::Release { device, legacy: false }))
            }
            Action::Push(ContextName::Created(_)) | Action::Set(ContextName::Created(_)) => changed.push(placed),
            _ => changed.push(draft.clone()),
        }
    }
    with_own_references(&changed)
}

/// What undoes a step, if it is a push, create or acquire like the cause.
fn counterpart(draft: &Draft, cause: &Draft) -> Option<Draft> {
    let action = match (&draft.step.action, &cause.step.action) {
        _ if draft.step.owner != cause.step.owner => return None,
        (Action::Push(_), Action::Push(_)) => Action::Pop,
        (Action::Create { name, .. }, Action::Create { .. }) => Action::Destroy(ContextName::Created(name.clone())),
        (&Action::Acquire { device }, Action::Acquire { .. }) => Action::Release { device, legacy: false },
        _ => return None,
    };
    Some(added(draft, action))
}

/// When a step is undone.
#[derive(Clone, Copy, PartialEq)]
enum Undo {
    AtOnce,
    /// It is undone after the steps that its owner goes on to make on the same thread.
    AfterOwnersSteps,
}

/// Undoes each step that is like the cause.
fn with_counterparts(drafts: &[Draft], cause: &Draft, when: Undo) -> Vec<Draft> {
    let mut changed = Vec::new();
    let mut pending: Option<Draft> = None;
    for draft in drafts {
        let undo = counterpart(draft, cause);
        if let Some(waiting) = &pending {
            let follows = waiting.step.owner == draft.step.owner && waiting.step.thread == draft.step.thread;
            if when == Undo::AtOnce || !follows || undo.is_some() {
                changed.extend(pending.take());
            }
        }
        changed.push(draft.clone());
        pending = pending.or(undo);
    }
    changed.extend(pending);
    changed
}

/// The step at `at` between a push and a pop: of each context that exists by then, newest first, or of a new one.
fn with_push_around(drafts: &[Draft], at: usize) -> Vec<Vec<Draft>> {
    let step = &drafts[at];
    let around = |context| vec![added(step, Action::Push(context)), step.clone(), added(step, Action::Pop)];
    let mut candidates = Vec::new();
    for earlier in drafts[..at].iter().rev() {
        let context = match &earlier.step.action {
            Action::Create { name, .. } => ContextName::Created(name.clone()),
            Action::Acquire { device } => ContextName::Primary(*device),
            _ => continue,
        };
        candidates.push(spliced(drafts, at, &around(context)));
    }
    let acquired = [vec![added(step, Action::Acquire { device: 0 })], around(ContextName::Primary(0))].concat();
    candidates.push(spliced(drafts, at, &acquired));
    candidates
}

/// Whoever fails starts CUDA for itself, after the cause and before the rest.
fn with_cause_first(drafts: &[Draft], cause: usize, failed: &Draft) -> Vec<Draft> {
    let start = [added(failed, Action::Acquire { device: 0 }), added(failed, Action::Set(ContextName::Primary(0)))];
    [&drafts[cause..=cause], &start, &spliced(drafts, cause, &[])].concat()
}

/// The place and the stream of the latest capture to begin before a step.
fn capture_before(drafts: &[Draft], at: usize) -> Option<(usize, &Name)> {
    drafts[..at].iter().enumerate().rev().find_map(|(place, draft)| match &draft.step.action {
        Action::Capture { stream, .. } => Some((place, stream)),
        _ => None,
    })
}

fn with_cause_before_capture(drafts: &[Draft], at: usize) -> Option<Vec<Draft>> {
    let (place, _) = capture_before(drafts, at)?;
    let mut moved = drafts.to_vec();
    moved[place..=at].rotate_right(1);
    Some(moved)
}

fn captured_locally(draft: &Draft) -> Draft {
    match &draft.step.action {
        Action::Capture { stream, .. } => {
            added(draft, Action::Capture { stream: stream.clone(), mode: CaptureMode::Local })
        }
        _ => draft.clone(),
    }
}

fn with_launch_in_capture(drafts: &[Draft], at: usize) -> Option<Vec<Draft>> {
    let Action::Queue { module, .. } = &drafts[at].step.action else { return None };
    let (_, stream) = capture_before(drafts, at)?;
    let launch = added(&drafts[at], Action::Queue { module: module.clone(), stream: Some(stream.clone()) });
    Some(spliced(drafts, at, &[launch]))
}

/// Before the access at `at`, its stream waits for an event on the stream of the race's first access.
fn with_wait_for_first(drafts: &[Draft], at: usize, finding: &Finding) -> Option<Vec<Draft>> {
    let first = &drafts[step_of(Some(&finding.race()?.first.call), drafts)?];
    let second = &drafts[at];
    let event = Name::from("done");
    let steps = [
        added(first, Action::Event(event.clone())),
        added(first, Action::Record { event: event.clone(), stream: first.step.action.queued_on()?.cloned() }),
        added(second, Action::Wait { event, stream: second.step.action.queued_on()?.cloned() }),
        second.clone(),
    ];
    Some(spliced(drafts, at, &steps))
}

fn step_of(mark: Option<&Mark>, drafts: &[Draft]) -> Option<usize> {
    let at = mark?.origin.site()?.line? as usize - 1;
    (at < drafts.len()).then_some(at)
}

/// The ways to make a change. `finding` is the one that `drafts` give on the model, where each step is one line.
pub fn candidates(change: Change, drafts: &[Draft], finding: &Finding) -> Vec<Vec<Draft>> {
    let Some(at) = step_of(finding.cause.as_ref(), drafts) else { return Vec::new() };
    let cause = &drafts[at];
    let failed = step_of(finding.failed.as_ref(), drafts);
    match change {
        Change::WaitForFirst => with_wait_for_first(drafts, at, finding).into_iter().collect(),
        Change::DropCause => vec![spliced(drafts, at, &[])],
        Change::DropCulprit => {
            vec![drafts.iter().filter(|draft| draft.step.owner != cause.step.owner).cloned().collect()]
        }
        Change::TakeOwnReferences => vec![with_own_references(drafts)],
        Change::UsePrimary => vec![with_primary(drafts, Action::Set), with_primary(drafts, Action::Push)],
        Change::PushAroundFailure => with_push_around(drafts, failed.unwrap_or(drafts.len() - 1)),
        Change::UndoCause => vec![
            with_counterparts(drafts, cause, Undo::AtOnce),
            with_counterparts(drafts, cause, Undo::AfterOwnersSteps),
        ],
        Change::MoveCauseLast => vec![[spliced(drafts, at, &[]), vec![cause.clone()]].concat()],
        Change::MoveCauseBeforeCapture => with_cause_before_capture(drafts, at).into_iter().collect(),
        Change::CaptureLocally => vec![drafts.iter().map(captured_locally).collect()],
        Change::LaunchInCapture => with_launch_in_capture(drafts, at).into_iter().collect(),
        Change::MoveCauseFirst => vec![with_cause_first(drafts, at, &drafts[failed.unwrap_or(at)])],
    }
}
