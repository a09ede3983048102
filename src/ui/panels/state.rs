//! Threads, contexts and owners. Scripts and real programs are shown by the same code.
//!
//! `since` is the first event of the last step: whatever it changed is marked.

use super::{Lines, wrap};
use crate::event::{Author, Name, Watch};
use crate::lab::StepResult;
use crate::report::references;
use crate::script::Policy;
use crate::text;
use crate::ui::theme::{BAD, FAINT, GOOD, MARKED, WARN, faint, owner, plain, styled};
use crate::world::{Context, Holding, KilledBy, Mark, Process, Thread, why};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use std::collections::BTreeMap;

/// With more threads than this, those that look alike share a row.
const UNFOLDED: usize = 6;
const SHOWN_ENTRIES: usize = 12;
const SHOWN_DEAD: usize = 4;

fn is_recent(mark: Option<&Mark>, since: u64) -> bool {
    mark.is_some_and(|mark| mark.index >= since)
}

/// A script's threads have names, and numbers that mean nothing.
fn is_scripted(process: &Process) -> bool {
    let called = process.threads.values().find_map(|thread| thread.last_call.as_ref());
    called.map_or(process.calls == 0, |call| call.origin.caller.author == Author::Script)
}

pub fn badge(context: &Context, marked: bool) -> Span<'static> {
    let (glyph, style) = if context.is_alive() { ("●", GOOD) } else { ("✗", BAD) };
    styled(format!("{glyph} {}", context.name()), if marked { style.patch(MARKED) } else { style })
}

/// Top first.
pub fn stack(process: &Process, thread: &Thread, since: u64) -> Vec<Span<'static>> {
    let mut spans = Vec::new();
    for entry in thread.entries().rev().take(SHOWN_ENTRIES) {
        spans.extend((!spans.is_empty()).then(|| faint(" over ")));
        spans.push(match process.context_of(entry) {
            Some(context) => badge(context, is_recent(entry.placer(), since) || is_recent(context.killer(), since)),
            None => plain(why::context_name(process, entry.handle)),
        });
    }
    let deeper = (thread.stack.len() + thread.open.len()).saturating_sub(SHOWN_ENTRIES);
    let emptied = is_recent(thread.departures.last().map(|left| &left.by), since);
    spans.extend(match () {
        _ if deeper > 0 => Some(faint(format!(" over {deeper} more"))),
        _ if thread.partial => {
            Some(faint(if spans.is_empty() { "unknown until its next driver call" } else { " over unknown" }))
        }
        _ => spans.is_empty().then(|| styled("empty", if emptied { MARKED } else { FAINT })),
    });
    spans
}

pub fn threads(processes: &[&Process], since: u64) -> Lines {
    let mut rows: Vec<(String, usize, Vec<Span<'static>>, bool)> = Vec::new();
    let mut alike = std::collections::HashMap::new();
    for process in processes {
        for (tid, thread) in &process.threads {
            let (spans, idle) = (stack(process, thread, since), thread.entries().next().is_none());
            let crowded = process.threads.len() > UNFOLDED && tid.0 != process.pid.0;
            let at = if crowded {
                *alike.entry(Line::from(spans.clone()).to_string()).or_insert(rows.len())
            } else {
                rows.len()
            };
            let name = text::shorten(&process.thread_name(*tid), 16).into_owned();
            match rows.get_mut(at) {
                Some(row) => row.1 += 1,
                None => rows.push((
                    match (is_scripted(process), process.parent) {
                        (true, None) => name,
                        (true, Some(_)) => format!("{name} (own process)"),
                        (false, _) => format!("{} {name}", tid.0),
                    },
                    1,
                    spans,
                    idle && crowded,
                )),
            }
        }
    }
    rows.sort_by_key(|(.., idle)| *idle);
    let label = |name: &String, count: usize| if count > 1 { format!("{count} threads") } else { name.clone() };
    let width = rows.iter().map(|(name, count, ..)| label(name, *count).chars().count()).max().unwrap_or(0);
    rows.into_iter()
        .map(|(name, count, spans, _)| {
            Line::from([vec![plain(format!("{:width$}  ", label(&name, count)))], spans].concat())
        })
        .collect()
}

fn context_lines(process: &Process, context: &Context, since: u64, width: u16) -> Lines {
    let primary = process.primaries.iter().find(|(_, primary)| primary.context == Some(context.id));
    let mut spans = vec![badge(context, is_recent(context.made.as_ref(), since) || is_recent(context.killer(), since))];
    match (&context.death, context.killer(), context.maker()) {
        (Some(death), Some(killer), _) => {
            let deed = match death.how {
                KilledBy::Reset => "reset",
                KilledBy::LastRelease => "released",
                KilledBy::Destroy => "destroyed",
            };
            spans.extend([plain(format!("  {deed} by ")), owner(killer.owner())]);
        }
        (None, _, Some(maker)) if primary.is_none() => spans.extend([faint("  made by "), owner(maker)]),
        _ => {}
    }
    spans.extend(
        (context.is_alive() && context.holdings.bytes() > 0)
            .then(|| plain(format!("  holds {}", text::bytes(context.holdings.bytes())))),
    );
    let flags = primary.and_then(|(_, primary)| {
        Policy::ALL.into_iter().skip(1).find(|policy| primary.flags.is_some_and(|flags| flags & 7 == *policy as u32))
    });
    spans.extend(flags.map(|policy| plain(format!("  flags {}", policy.word()))));
    // The model has no memory figures of its own. This is what an empty context took on an H200.
    spans.extend((context.is_alive() && process.watch == Watch::Modelled).then(|| faint("  +~518 MiB")));
    spans.extend((process.parent.is_some() && is_scripted(process)).then(|| faint("  in the child")));
    spans.extend(context.device.filter(|_| process.devices.len() > 1).map(|device| faint(format!("  GPU {device}"))));
    let counts = primary.into_iter().flat_map(|(device, primary)| {
        let changed = is_recent(primary.last_release.as_ref(), since)
            || primary.claims.iter().any(|claim| is_recent(Some(&claim.first), since));
        wrap(
            plain("  "),
            &references(process, *device).replacen("reference", "ref", 1),
            if changed { MARKED } else { Style::new() },
            width,
        )
    });
    [Line::from(spans)].into_iter().chain(counts).collect()
}

/// The live ones, and the latest few that died.
pub fn contexts(processes: &[&Process], since: u64, width: u16) -> Lines {
    let lines = processes.iter().flat_map(|process| {
        let is_latest =
            |context: &Context| process.primaries.values().any(|primary| primary.context == Some(context.id));
        let (present, dead): (Vec<_>, Vec<_>) =
            process.contexts.values().partition(|context| context.is_alive() || is_latest(context));
        present
            .into_iter()
            .take(200)
            .chain(dead.into_iter().rev().take(SHOWN_DEAD))
            .flat_map(move |context| context_lines(process, context, since, width))
    });
    lines.collect()
}

fn total(sum: &mut Option<Holding>, holding: &Holding) {
    match sum {
        None => *sum = Some(holding.clone()),
        Some(sum) => sum.absorb(holding),
    }
}

/// `step` is the last one of a script: those whom it hurt or displaced come first.
pub fn owners(processes: &[&Process], step: Option<&StepResult>) -> Lines {
    let (hurt, displaced) = step.map_or((&[][..], None), |step| (&step.hurt, step.displaced.as_ref()));
    // What each has, and what each has lost.
    let mut owners: BTreeMap<Name, [Option<Holding>; 2]> =
        hurt.iter().chain(displaced).map(|name| (name.clone(), Default::default())).collect();
    for process in processes {
        let contexts = process.contexts.values().map(|context| (&context.holdings, !context.is_alive()));
        for (holdings, lost) in contexts.chain([(&process.unbound, false)]) {
            holdings.by_owner.iter().for_each(|(name, holding)| {
                total(&mut owners.entry(name.clone()).or_default()[usize::from(lost)], holding)
            });
        }
        let others = process
            .primaries
            .values()
            .flat_map(|primary| primary.by_owner().into_keys())
            .chain(process.contexts.values().filter_map(|context| context.maker().cloned()));
        others.for_each(|name| _ = owners.entry(name).or_default());
    }
    let width = owners.keys().map(|name| name.chars().count()).max().unwrap_or(0).min(12);
    let mut owners: Vec<_> = owners.into_iter().collect();
    owners.sort_by_key(|(name, [has, _])| {
        (!hurt.contains(name), displaced != Some(name), std::cmp::Reverse(has.as_ref().map(|has| has.bytes)))
    });
    let line = |(name, [has, lost]): (Name, [Option<Holding>; 2])| {
        let mut spans = vec![owner(&name), plain(" ".repeat(width.saturating_sub(name.chars().count()) + 1))];
        spans.extend(
            hurt.contains(&name).then(|| [styled("HURT", BAD.patch(MARKED)), plain(" ")]).into_iter().flatten(),
        );
        spans.extend((displaced == Some(&name)).then(|| styled("was displaced; ", WARN)));
        spans.extend(lost.as_ref().map(|lost| styled(format!("lost {} ", lost.describe()), BAD)));
        spans.extend(
            has.map(|has| plain(format!("has {}", has.describe())))
                .or_else(|| lost.is_none().then(|| faint("has allocated nothing"))),
        );
        Line::from(spans)
    };
    owners.into_iter().map(line).collect()
}
