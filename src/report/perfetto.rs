//! Chrome's trace events, which Perfetto opens: a track for each thread, memory by owner, and an arrow for each finding.

use super::schema::perfetto::{Arrow, FindingArgs, OtherData, Phase, SliceArgs, TraceEvent, TrackName};
use super::{Report, json, tasks};
use crate::diagnose::Finding;
use crate::event::{Event, Name, Pid, PoolNews, Tid, WaitNews, What};
use crate::world::{Mark, Process, Wait, World};

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Past this many, only the findings' own calls are written.
const MOST_EVENTS: usize = 1_000_000;

#[derive(Default)]
struct Export {
    events: Vec<String>,
    /// Pids are those of the processes themselves, unless another trace has taken one.
    numbers: HashMap<Pid, u32>,
    taken: BTreeSet<u32>,
    /// Where each thread's latest slice ends. Slices that overlap would be dropped.
    ends: BTreeMap<(Pid, Tid), u64>,
    names: HashMap<(Pid, Tid), String>,
    /// The findings' calls, with where their slices begin.
    wanted: HashMap<(Pid, u64), Option<u64>>,
    memory: HashMap<Pid, (u64, BTreeMap<Name, u64>)>,
    /// The latest values of each process's counter of pools.
    pools: HashMap<Pid, BTreeMap<Name, u64>>,
}

/// The track and the time at which a call's slice begins.
#[derive(Clone, Copy)]
struct SliceStart {
    pid: Pid,
    tid: Tid,
    time: u64,
}

impl Export {
    fn number(&mut self, pid: Pid) -> u32 {
        const PAST_ANY_PID: u32 = 1 << 22;
        *self.numbers.entry(pid).or_insert_with(|| {
            let number = if self.taken.contains(&pid.0) { PAST_ANY_PID + self.taken.len() as u32 } else { pid.0 };
            self.taken.insert(number);
            number
        })
    }

    fn add(&mut self, pid: Pid, tid: Tid, phase: Phase) {
        let number = self.number(pid);
        let tid = if tid.0 == pid.0 { number } else { tid.0 };
        let event = TraceEvent { pid: number, tid, phase };
        self.events.push(serde_json::to_string(&event).expect("every key is a string"));
    }

    fn slice(&mut self, mark: &Mark, (began, ended): (u64, u64), name: String, args: SliceArgs) {
        let end = self.ends.entry((mark.pid, mark.tid)).or_default();
        let start = began.max(*end);
        let length = ended.saturating_sub(start).max(1);
        *end = start.saturating_add(length);
        match self.wanted.get_mut(&(mark.pid, mark.index)) {
            Some(place) => *place = Some(start),
            None if self.events.len() >= MOST_EVENTS => return,
            None => {}
        }
        let origin = &mark.origin;
        let args = SliceArgs {
            owner: mark.owner().clone(),
            at: origin.trail(),
            source: origin.site().and_then(|site| site.source.clone()),
            test: mark.test.clone(),
            ..args
        };
        self.add(mark.pid, mark.tid, Phase::Slice { ts: start, dur: length, name, cat: mark.owner().clone(), args });
    }

    fn wait(&mut self, wait: &Wait, now: u64) {
        // A call that was only slow has a slice of its own.
        if wait.took.is_some() && !wait.is_for_work() && wait.lock.is_none() {
            return;
        }
        let first = wait.lock.as_ref().map(|holder| &holder.call).or(wait.behind.first().map(|blocker| &blocker.call));
        let name = format!("waits in {}", wait.call.origin.call);
        let end = wait.since.saturating_add(wait.length(now));
        self.slice(
            &wait.call,
            (wait.since, end),
            name,
            SliceArgs { behind: first.map(Mark::cite), ..SliceArgs::default() },
        );
    }

    /// Takes an event before `world` does.
    fn take(&mut self, world: &World, event: &Event) {
        let Some(process) = world.process(event.pid) else { return };
        if let Some(name) = process.known_name(event.tid) {
            self.names.insert((event.pid, event.tid), name.to_string());
        }
        match (&event.what, world.mark(event)) {
            (What::Wait(news), _) if !matches!(**news, WaitNews::Unfinished(_) | WaitNews::Busy { .. }) => {
                if let WaitNews::Ended(took) = **news
                    && let Some(wait) = process.waits.ended_by(event.tid, took)
                {
                    self.wait(&wait.ended(took, event.time), event.time);
                }
            }
            (what, Some(mark))
                if matches!(what, What::Call { .. }) || self.wanted.contains_key(&(mark.pid, mark.index)) =>
            {
                let span = (event.span.began.unwrap_or(mark.time), event.span.ended.unwrap_or(mark.time));
                let name = if mark.result.is_ok() {
                    mark.origin.call.to_string()
                } else {
                    format!("{}: {}", mark.origin.call, mark.result)
                };
                self.slice(
                    &mark,
                    span,
                    name,
                    SliceArgs { driver_says: mark.origin.driver_says.clone(), ..SliceArgs::default() },
                );
            }
            _ => {}
        }
    }

    fn count_memory(&mut self, process: &Process, time: u64) {
        let (total, owners) = self.memory.entry(process.pid).or_default();
        if std::mem::replace(total, process.ledger.owned) == process.ledger.owned || self.events.len() >= MOST_EVENTS {
            return;
        }
        for bytes in owners.values_mut() {
            *bytes = 0;
        }
        owners.extend(process.ledger.owners(None));
        let event = Phase::Counter { ts: time, name: "GPU bytes", args: owners.clone() };
        self.add(process.pid, Tid(process.pid.0), event);
    }

    fn count_pools(&mut self, process: &Process, time: u64) {
        let latest = self.pools.entry(process.pid).or_default();
        let mut values: BTreeMap<Name, u64> = latest.keys().map(|name| (name.clone(), 0)).collect();
        for pool in process.owners_pools() {
            let Ok(used) = pool.used else { continue };
            for (word, bytes) in [("used", used), ("cached", pool.reserved.saturating_sub(used))] {
                let sum = values.entry(format!("{} {word}", pool.owner).into()).or_default();
                *sum = sum.saturating_add(bytes);
            }
        }
        if values != *latest && self.events.len() < MOST_EVENTS {
            latest.clone_from(&values);
            self.add(process.pid, Tid(process.pid.0), Phase::Counter { ts: time, name: "Pool bytes", args: values });
        }
    }

    fn name_tracks(&mut self, world: &World) {
        for (pid, tid) in std::mem::take(&mut self.ends).into_keys() {
            let name = self.names.remove(&(pid, tid)).unwrap_or(format!("thread {}", tid.0));
            self.add(pid, tid, Phase::Metadata { name: "thread_name", args: TrackName { name } });
        }
        for process in world.processes.values() {
            if self.numbers.contains_key(&process.pid) {
                let name = format!("{}, {}", process.name, tasks::name(process));
                self.add(
                    process.pid,
                    Tid(process.pid.0),
                    Phase::Metadata { name: "process_name", args: TrackName { name } },
                );
            }
        }
    }

    fn start_of(&self, mark: Option<&Mark>) -> Option<SliceStart> {
        let mark = mark?;
        let time = self.wanted.get(&(mark.pid, mark.index)).copied().flatten()?;
        Some(SliceStart { pid: mark.pid, tid: mark.tid, time })
    }

    /// Marks where a finding begins, and draws an arrow from its cause to its failure if that came later.
    fn add_finding(&mut self, id: u32, finding: &Finding) {
        let kind = finding.kind.name;
        let cause = self.start_of(finding.cause.as_ref());
        let failed = self.start_of(finding.failed.as_ref());
        if let Some(first) = cause.or(failed) {
            let name = format!("{} {kind}", finding.level.word());
            let args = FindingArgs { summary: finding.summary.clone(), fix: finding.fix.advice };
            self.add(first.pid, first.tid, Phase::Instant { ts: first.time, s: "p", name, args });
        }
        if let Some(cause) = cause
            && let Some(failed) = failed
            && cause.time < failed.time
        {
            self.add(cause.pid, cause.tid, Phase::ArrowStart(Arrow::new(id, kind, cause.time)));
            self.add(failed.pid, failed.tid, Phase::ArrowEnd(Arrow::new(id, kind, failed.time)));
        }
    }
}

pub(super) fn render(report: &Report<'_>) -> String {
    let mut export = Export::default();
    let calls = report.findings.iter().flat_map(|finding| finding.cause.iter().chain(&finding.failed));
    export.wanted.extend(calls.map(|mark| ((mark.pid, mark.index), None)));
    for past in report.pasts {
        let mut world = past.start();
        for (_, event) in past.events() {
            export.take(&world, &event);
            world.apply(&event);
            if let Some(process) = world.process(event.pid) {
                export.count_memory(process, world.time);
                if matches!(&event.what, What::Pool(news) if matches!(**news, PoolNews::Pool(_) | PoolNews::Stopped(_)))
                {
                    export.count_pools(process, world.time);
                }
            }
        }
        for process in world.processes.values() {
            for wait in process.waits.current.values() {
                export.wait(wait, world.time_of(process));
            }
        }
    }
    for (id, finding) in (1..).zip(&report.findings) {
        export.add_finding(id, finding);
    }
    let is_cut = export.events.len() >= MOST_EVENTS || report.pasts.iter().any(|past| past.start().events > 0);
    export.name_tracks(report.world);
    let mut warnings = report.warnings.clone();
    if is_cut {
        warnings.push("There were too many events to write them all.".to_owned());
    }
    json::harmless(&format!(
        "{{\"otherData\": {},\n\"traceEvents\": [\n{}\n]}}\n",
        serde_json::to_string(&OtherData { warnings }).expect("every key is a string"),
        export.events.join(",\n")
    ))
}
