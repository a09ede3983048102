//! The report for programs. Fields are only ever added. What is unknown is null, with a `reason`.

use super::unseen::missing_details;
use super::{Report, blind_spot, libraries, memory, status, tasks, waits};
use crate::diagnose::Finding;
use crate::event::{Ending, Frame, Ordinal, Tid, Watch};
use crate::world::captures::Capture;
use crate::world::{Context, ContextKind, Entry, Mark, Primary, Process, Thread, World};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

const SCHEMA: u32 = 1;

fn with_reason(mut object: Value, reason: Option<impl Into<Value>>) -> Value {
    if let (Some(object), Some(reason)) = (object.as_object_mut(), reason) {
        object.insert("reason".to_owned(), reason.into());
    }
    object
}

fn frame(frame: &Frame) -> Value {
    json!({"function": frame.function, "file": frame.file, "line": frame.line, "module": frame.module, "source": frame.source, "user": frame.user})
}

pub(super) fn call(mark: &Mark) -> Value {
    let origin = &mark.origin;
    let site = mark.origin.site();
    let object = json!({
        "call": origin.call,
        "result": mark.result.to_string(),
        "owner": (!origin.frames.is_empty()).then_some(mark.owner()),
        "driver_says": origin.driver_says,
        "test": mark.test,
        "pid": mark.pid,
        "tid": mark.tid,
        "file": site.and_then(|site| site.file.as_ref()),
        "line": site.and_then(|site| site.line),
        "basis": if origin.caller.inferred { "inferred" } else { "measured" },
        "frames": origin.frames.iter().map(|each| frame(each)).collect::<Vec<_>>(),
    });
    let reason = if origin.frames.is_empty() {
        "no call stack was recorded"
    } else {
        "the stack has no line of the user's own code, or that code was built without -g"
    };
    with_reason(object, site.is_none().then_some(reason))
}

fn finding(world: &World, finding: &Finding) -> Value {
    let mut object = json!({
        "kind": finding.kind.name,
        "level": finding.level.word(),
        "summary": finding.summary,
        "pids": finding.pids,
        "processes": finding.pids.iter().filter_map(|pid| world.process(*pid)).map(tasks::process_json).collect::<Vec<_>>(),
        "device": finding.device,
        "times": finding.times().0,
        "victims": finding.victims,
        "other_tests": finding.other_tests,
        "fix": finding.fix.advice,
        "basis": if finding.inferred.is_some() { "inferred" } else { "seen" },
        "inferred_from": finding.inferred,
        "made": finding.made.as_ref().map(call),
        "cause": finding.cause.as_ref().map(call),
        "failed": finding.failed.as_ref().map(call),
        "more_failed": finding.more,
        "suspects": finding.suspects.iter().map(call).collect::<Vec<_>>(),
    });
    if let (Some(shortage), Some(failed)) = (&finding.shortage, &finding.failed) {
        memory::add_shortage(&mut object, shortage, failed.pid);
    }
    if let Some(delay) = &finding.delay {
        object["seconds"] = json!(delay.microseconds as f64 / 1e6);
        object["also_waited"] = delay.others.iter().map(|(mark, _)| call(mark)).collect();
    }
    if let Some(shadow) = &finding.shadow {
        object["library"] = libraries::shadow_json(shadow);
    }
    if let Some(pace) = finding.pace {
        object["per_second"] = json!(pace.per_second);
        object["seconds_until_full"] = json!(pace.seconds_until_full);
    }
    object
}

fn context_id(context: &Context) -> String {
    format!("c{}", context.id.0)
}

fn thread(process: &Process, tid: Tid, thread: &Thread) -> Value {
    let id = |entry: &Entry| process.context_of(entry).map_or(format!("{:#x}", entry.handle.0), context_id);
    let known = !thread.partial && !process.gaps.is_open();
    let stack = known.then(|| thread.entries().map(id).collect::<Vec<_>>());
    let object =
        json!({"tid": tid, "name": thread.name, "stack": stack, "current": thread.entries().next_back().map(id)});
    with_reason(object, (!known).then_some("the whole stack has not been seen"))
}

/// Each with its stack before exit began, and what it was in when the process was stuck or killed.
fn threads(world: &World, process: &Process) -> Vec<Value> {
    let settled = process.settled();
    let stuck = process.when_stuck();
    let mut all = BTreeMap::new();
    for (tid, each) in stuck.threads.iter().filter(|(tid, _)| stuck.waits.current.contains_key(tid)) {
        all.insert(*tid, thread(stuck, *tid, each));
    }
    all.extend(settled.threads.iter().map(|(tid, each)| (*tid, thread(settled, *tid, each))));
    for (tid, object) in &mut all {
        object["python_name"] = json!(process.python_name(*tid));
        object["waiting"] =
            json!(stuck.waits.current.get(tid).map(|wait| waits::wait_json(wait, world.time_of(process))));
    }
    all.into_values().collect()
}

fn context(context: &Context) -> Value {
    let bytes: Map<String, Value> =
        context.holdings.by_owner.iter().map(|(owner, holding)| (owner.to_string(), holding.bytes.into())).collect();
    let object = json!({
        "id": context_id(context),
        "name": context.name(),
        "device": context.device,
        "primary": context.is_primary(),
        "green": context.kind == ContextKind::Green,
        "alive": context.is_alive(),
        "made_by": context.maker(),
        "bytes": bytes,
    });
    with_reason(object, (context.device.is_none() || context.made.is_none()).then_some("its creation was not seen"))
}

fn capture(capture: &Capture) -> Value {
    json!({
        "began": call(capture.began()),
        "mode": capture.mode.word(),
        "streams": capture.members.iter().map(|member| format!("{:#x}", member.stream.0)).collect::<Vec<_>>(),
        "broken_by": capture.broken_by.as_ref().map(call),
    })
}

fn primary(process: &Process, device: Ordinal, primary: &Primary) -> Value {
    let mut holders = primary.by_owner();
    if primary.unclaimed() > 0 {
        holders.insert(process.unclaimed_label().into(), primary.unclaimed());
    }
    let uuid = process.devices.get(&device).and_then(|info| info.uuid.as_ref());
    let basis = if primary.refcount.is_some() { process.basis(primary.measured).word() } else { "unknown" };
    let object = json!({"device": device, "uuid": uuid, "refcount": primary.refcount, "basis": basis, "active": process.is_active(device), "holders": holders});
    let reason = primary.refcount.is_none().then_some("this driver's count could not be read");
    with_reason(object, reason.or(uuid.is_none().then_some("the driver gave no UUID")))
}

fn process(world: &World, process: &Process) -> Value {
    let state = process.settled();
    let used = state.primaries.iter().filter(|(_, primary)| primary.generations > 0 || primary.refcount > Some(0));
    let object = json!({
        "pid": process.pid,
        "parent": process.parent,
        "name": process.name,
        "host": process.host,
        "rank": process.rank,
        "watched": process.is_watched(),
        "attached": process.watch == Watch::Attached,
        "running": process.ending.is_none(),
        "exit_status": match process.ending { Some(Ending::Exited(status)) => Some(status), _ => None },
        "signal": match process.ending { Some(Ending::Signalled(signal)) => Some(signal), _ => None },
        "lost_events": process.gaps.lost(),
        "calls": process.is_watched().then_some(process.calls),
        "summarised_pairs": process.is_watched().then_some(process.pairs),
        "corrections": process.corrections,
        "threads": threads(world, process),
        "contexts": state.contexts.values().map(context).collect::<Vec<_>>(),
        "primaries": used.map(|(device, each)| primary(state, *device, each)).collect::<Vec<_>>(),
        "captures": state.captures.open.iter().map(capture).collect::<Vec<_>>(),
        "bytes": state.bytes_by_owner(),
        "memory": memory::json(process),
        "waited": waits::totals_json(process),
        "driver": process.libraries.driver_version(),
        "gpus": process.devices.iter().map(|(device, info)| json!({"device": device, "name": info.name, "uuid": info.uuid, "bytes": info.bytes})).collect::<Vec<_>>(),
        "packages": process.libraries.packages,
        "libraries": process.libraries.loaded.iter().map(libraries::json).collect::<Vec<_>>(),
    });
    let unwatched = if process.is_watched() { None } else { Some(status(process)) };
    with_reason(object, blind_spot(process).or(unwatched).or(missing_details(process)))
}

/// JSON lets some characters through unescaped that a terminal would execute.
pub(super) fn harmless(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if c > '~' && crate::text::is_unsafe(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text
}

/// Writes one process at a time, since a large job's would take far more memory as values than as text.
struct Processes<'a>(&'a World);

impl Serialize for Processes<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.tree().into_iter().map(|(_, each)| process(self.0, each)))
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    rest: Value,
    processes: Processes<'a>,
}

pub(super) fn render(report: &Report<'_>) -> String {
    let findings = |all: &[Finding]| all.iter().map(|each| finding(report.world, each)).collect::<Vec<_>>();
    let hidden =
        |entry: &super::Hidden| json!({"line": entry.line, "entry": entry.text, "hid": findings(&entry.findings)});
    let rest = json!({
        "schema": SCHEMA,
        "findings": findings(&report.findings),
        "ranks": waits::ranks_json(report.world),
        "tasks": tasks::groups(report).iter().map(tasks::json).collect::<Vec<_>>(),
        "suppressions": report.hidden.iter().map(hidden).collect::<Vec<_>>(),
        "survivors": report.survivors().iter().map(|process| process.pid).collect::<Vec<_>>(),
        "warnings": report.warnings,
    });
    let text = serde_json::to_string_pretty(&Document { rest, processes: Processes(report.world) });
    harmless(&text.expect("every key is a string")) + "\n"
}
