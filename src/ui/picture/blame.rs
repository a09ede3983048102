//! The line from a culprit to its victims: `numba ──reset──▶ primary#1 ──lost──▶ torch: 512 MiB`.

use crate::diagnose::{Finding, Verdict};
use crate::event::calls::{Class, Order};
use crate::event::{Name, ResourceKind, Role, Work};
use crate::report::whole_pool;
use crate::text;
use crate::ui::draw::Lines;
use crate::ui::draw::text::flow;
use crate::ui::palette::Palette;
use crate::ui::theme::{STRONG, level_style, plain, styled};
use crate::world::races::Race;
use crate::world::{Context, Mark, Move, Process, World};
use ratatui::style::Style;
use ratatui::text::Line;

const NAMED_VICTIMS: usize = 4;

/// Who did what to which context, and what that meant for whom.
pub struct Blame {
    pub culprit: Name,
    pub deed: String,
    pub object: Option<String>,
    pub harm: String,
    /// Each with what it lost, or how it failed.
    pub victims: Vec<(Name, String)>,
    pub style: Style,
}

fn verb(call: &Mark) -> &str {
    match call.origin.class() {
        Some(Class::Init) => "start CUDA",
        Some(Class::Retain) => "retain",
        Some(Class::Release { .. }) => "release",
        Some(Class::Reset { .. }) => "reset",
        Some(Class::SetFlags) => "set flags",
        Some(Class::Create | Class::GreenCreate) => "create",
        Some(Class::Destroy | Class::Detach | Class::GreenDestroy) => "destroy",
        Some(Class::Push) => "push",
        Some(Class::Pop) => "pop",
        Some(Class::Set) => "set current",
        Some(Class::Free(Role::Stream)) => "destroy stream",
        Some(Class::Free(Role::Event)) => "destroy event",
        Some(Class::Free(Role::Module | Role::Library)) => "unload",
        Some(Class::Free(_)) => "free",
        Some(Class::Make(ResourceKind::Pinned | ResourceKind::Registered)) => "pin",
        Some(Class::Export) => "export",
        Some(Class::EndCapture) => "end capture",
        Some(Class::Use(Work::Wait)) => "wait",
        Some(Class::Make(kind)) if kind.is_device_memory() => "allocate",
        Some(Class::Use(Work::Launch)) => "launch",
        Some(Class::Use(Work::Copy)) => "use memory",
        Some(Class::Use(Work::Sync)) => "sync",
        _ if call.origin.row().is_some_and(|row| row.order == Some(Order::QueuesHostFunction)) => "host function",
        _ => &call.origin.call,
    }
}

/// Returns text such as "weights 512 MiB, blur" for a script, and the totals for a program.
fn losses(process: &Process, context: &Context, owner: &Name) -> Option<String> {
    if context.is_alive() {
        return None;
    }
    let holding = context.holdings.by_owner.get(owner)?;
    if !holding.first.is_scripted() {
        return Some(holding.describe());
    }
    let mut names = Vec::new();
    for resource in process.resources.iter() {
        let is_lost = resource.context == Some(context.id) && resource.freed.is_none() && !resource.kind.is_part();
        if is_lost && resource.made.owner() == owner {
            let size = if resource.bytes > 0 { text::bytes(resource.bytes) } else { resource.kind.noun().to_owned() };
            names.push(format!("{} {size}", resource.label.as_deref().unwrap_or_default()));
        }
    }
    Some(if names.len() > 3 { holding.describe() } else { names.join(", ") })
}

/// Returns which of a finding's contexts its leading call acted on, if that can be told.
fn object<'a>(finding: &Finding, lead: &Mark, process: &'a Process) -> Option<&'a Context> {
    let contexts: Vec<&Context> = finding.contexts().iter().filter_map(|id| process.contexts.get(id)).collect();
    let is_lead = |call: Option<&Mark>| call.is_some_and(|call| call.index == lead.index);
    let acted_on = contexts.iter().find(|context| is_lead(context.made.as_ref()) || is_lead(context.killer()));
    if acted_on.is_some() || contexts.len() < 2 {
        return acted_on.or(contexts.first()).copied();
    }
    let thread = process.settled().threads.get(&lead.tid)?;
    let mut entries = thread.entries().chain(thread.departures.iter().map(|left| &left.entry));
    let placed = entries.find(|entry| is_lead(entry.placer()) || is_lead(entry.pushed_by()) && !entry.replaced);
    let popped = thread.departures.iter().find(|left| left.how == Move::Pop && is_lead(Some(&left.by)));
    process.context_of(placed.or(popped.map(|left| &left.entry))?)
}

impl Blame {
    /// The arrow goes from the second access to the first, whichever of them gets the wrong numbers.
    fn of_race(finding: &Finding, race: &Race) -> Blame {
        let doing = if race.first.access.writes { "still writing" } else { "still reading" };
        Blame {
            culprit: race.second.call.owner().clone(),
            deed: if race.second.access.writes { "write" } else { "read" }.to_owned(),
            object: None,
            harm: finding.kind.harm.to_owned(),
            victims: vec![(race.first.call.owner().clone(), doing.to_owned())],
            style: level_style(finding.level),
        }
    }

    pub fn of(finding: &Finding, world: &World) -> Option<Blame> {
        let lead = finding.lead()?;
        if let Some(race) = finding.race() {
            return Some(Blame::of_race(finding, race));
        }
        let process = world.process(finding.failed.as_ref().unwrap_or(lead).pid);
        let context = process.and_then(|process| object(finding, lead, process));
        let object = match finding.contexts().len() {
            count @ 3.. if finding.victims.is_empty() => Some(text::count(count as u64, "context")),
            _ => context.map(Context::name),
        };
        let mut harm = finding.kind.harm.to_owned();
        let mut victims = Vec::new();
        let kills = lead.origin.class().is_some_and(Class::is_lethal);
        for victim in &finding.victims {
            let lost = match (process, context) {
                (Some(process), Some(context)) if kills => losses(process, context, victim),
                _ => None,
            };
            let failed = finding.failed.as_ref().filter(|failed| failed.owner() == victim);
            victims.push((victim.clone(), lost.or(failed.map(|failed| failed.result.to_string())).unwrap_or_default()));
        }
        match &finding.failed {
            Some(failed) if finding.delay().is_some() => {
                let length = finding.delay().map_or(0, |delay| delay.microseconds);
                for (victim, detail) in &mut victims {
                    *detail = if victim == failed.owner() { text::duration(length) } else { String::new() };
                }
            }
            // No other call is to blame.
            Some(failed) if failed.index == lead.index => {
                harm = format!("{harm}: {}", failed.result);
                victims.clear();
            }
            Some(failed) if victims.is_empty() => victims.push((failed.owner().clone(), failed.result.to_string())),
            _ => {}
        }
        if let Some(shortage) = finding.shortage()
            && let Some(failed) = &finding.failed
            && let (verdict, Some(holder)) = shortage.verdict(failed)
        {
            let (deed, bytes) = match verdict {
                Verdict::IdleCache | Verdict::Fragments => ("caches", holder.cached()),
                _ => ("holds", holder.bytes),
            };
            let wish =
                shortage.requested.map_or(failed.result.to_string(), |bytes| format!("wanted {}", text::bytes(bytes)));
            return Some(Blame {
                culprit: holder.name(failed.pid).into(),
                deed: deed.to_owned(),
                object: Some(text::bytes(bytes)),
                harm: finding.kind.harm.to_owned(),
                victims: vec![(failed.owner().clone(), wish)],
                style: level_style(finding.level),
            });
        }
        Some(Blame {
            culprit: lead.owner().clone(),
            deed: if whole_pool(finding).is_some() { "pool" } else { verb(lead) }.to_owned(),
            object,
            harm,
            victims,
            style: level_style(finding.level),
        })
    }

    pub fn lines(&self, palette: &Palette, width: u16) -> Lines {
        let arrow = |word: &str| Line::from(styled(format!("──{word}──▶"), self.style));
        let name = |owner: &Name| palette.owner(owner).patch_style(STRONG);
        let mut pieces: Lines = vec![name(&self.culprit).into()];
        match (&self.object, self.victims.is_empty()) {
            (Some(object), false) => {
                pieces.extend([arrow(&self.deed), styled(object, STRONG).into(), arrow(&self.harm)])
            }
            (Some(object), true) => pieces.extend([
                arrow(&self.deed),
                styled(format!("{object},"), STRONG).into(),
                styled(&self.harm, self.style).into(),
            ]),
            (None, false) => pieces.push(arrow(&format!("{}, {}", self.deed, self.harm))),
            (None, true) => pieces.extend([arrow(&self.deed), styled(&self.harm, self.style).into()]),
        }
        for (at, (victim, detail)) in self.victims.iter().enumerate().take(NAMED_VICTIMS) {
            let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
            let comma = if at + 1 < self.victims.len() { "," } else { "" };
            pieces.push(vec![name(victim), plain(format!("{detail}{comma}"))].into());
        }
        if self.victims.len() > NAMED_VICTIMS {
            pieces.push(plain(format!("and {} more", self.victims.len() - NAMED_VICTIMS)).into());
        }
        flow(pieces, 1, 2, width)
    }
}
