//! Looking deeper: from a process to a thread, a context, an owner, a resource and its source line.

use super::palette::Palette;
use super::picture::badge;
use super::theme::{STRONG, faint, plain, styled};
use crate::event::{Code, Name, Pid, ResourceKind, Tid};
use crate::report::memory::inferred_mark;
use crate::text;
use crate::world::{ContextId, Holdings, Mark, Process, Resource, why};
use ratatui::text::Line;

const MOST_RESOURCES: usize = 500;

#[derive(Clone)]
pub enum Node {
    Process,
    Thread(Tid),
    Context(ContextId),
    /// With no context, what the owner has that belongs to none.
    Owner(Option<ContextId>, Name),
    /// What an owner has in any context.
    AllOf(Name),
    Site(Mark),
}

pub struct Drill {
    pub pid: Pid,
    /// The way down, with the chosen row at each level.
    pub path: Vec<(Node, usize)>,
}

pub type Row = (Line<'static>, Option<Node>);

fn site_row(palette: &Palette, label: &str, mark: &Mark) -> Row {
    (
        Line::from(vec![
            plain(format!("{label} ")),
            palette.owner(mark.owner()),
            faint(format!("  {} at {}", mark.origin.call, mark.origin.place())),
        ]),
        Some(Node::Site(mark.clone())),
    )
}

fn owner_rows(palette: &Palette, context: Option<ContextId>, holdings: &Holdings) -> impl Iterator<Item = Row> {
    let note = if context.is_some() { "" } else { "  in no context" };
    holdings.by_owner.iter().map(move |(name, holding)| {
        (
            Line::from(vec![palette.owner(name), plain(format!("  {}", holding.describe())), faint(note)]),
            Some(Node::Owner(context, name.clone())),
        )
    })
}

fn process_rows(palette: &Palette, process: &Process) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut threads: Vec<_> = process.threads.iter().collect();
    threads.sort_by_key(|(_, thread)| thread.entries().next().is_none());
    for (tid, thread) in threads {
        let mut spans = vec![plain(format!("thread {} {}  ", tid.0, thread.name.as_deref().unwrap_or_default()))];
        spans.extend(thread.top().and_then(|top| process.context_of(top)).map(badge).unwrap_or_default());
        rows.push((Line::from(spans), Some(Node::Thread(*tid))));
    }
    for context in process.contexts.values() {
        let spans =
            [vec![plain("context ")], badge(context), vec![faint(format!("  {}", why::fate(context)))]].concat();
        rows.push((Line::from(spans), Some(Node::Context(context.id))));
    }
    rows.extend(owner_rows(palette, None, &process.unbound));
    rows
}

fn thread_rows(palette: &Palette, process: &Process, tid: Tid) -> Vec<Row> {
    let Some(thread) = process.threads.get(&tid) else { return Vec::new() };
    let mut rows = Vec::new();
    for entry in thread.entries().rev().take(MOST_RESOURCES) {
        rows.push(match process.context_of(entry) {
            Some(context) => (Line::from(badge(context)), Some(Node::Context(context.id))),
            None => (Line::from(plain(why::context_name(process, entry.handle))), None),
        });
        if let Some(by) = entry.placer() {
            rows.push(site_row(palette, "  made current by", by));
        }
    }
    if let Some(last) = &thread.last_call {
        rows.push(site_row(palette, "last recorded call by", last));
    }
    rows
}

fn context_rows(palette: &Palette, process: &Process, id: ContextId) -> Vec<Row> {
    let Some(context) = process.contexts.get(&id) else { return Vec::new() };
    let mut rows: Vec<Row> = owner_rows(palette, Some(id), &context.holdings).collect();
    if let Some(made) = &context.made {
        rows.push(site_row(palette, "made by", made));
    }
    if let Some(killer) = context.killer() {
        rows.push(site_row(palette, "killed by", killer));
    }
    if let Some(primary) = process.primaries.values().find(|primary| primary.context == Some(id)) {
        for claim in primary.claims.iter() {
            rows.push(site_row(
                palette,
                &format!("{} taken by", text::count(claim.count.into(), "reference")),
                &claim.first,
            ));
        }
    }
    rows
}

fn resource_rows(process: &Process, name: &Name, is_wanted: impl Fn(&Resource) -> bool) -> Vec<Row> {
    let mut own = Vec::new();
    for resource in process.resources.iter() {
        let is_listed = resource.freed.is_none() && resource.kind != ResourceKind::Function;
        if is_listed && is_wanted(resource) && resource.made.owner() == name {
            own.push(resource);
        }
    }
    own.sort_by_key(|resource| (std::cmp::Reverse(resource.bytes), resource.made.index));
    let mut rows = Vec::new();
    for resource in own.iter().take(MOST_RESOURCES) {
        let size = if resource.bytes > 0 { text::bytes(resource.bytes) } else { String::new() };
        let spans = vec![
            plain(format!("{size:>9}  {}", resource.name())),
            faint(format!("  {}{}", resource.made.origin.place(), inferred_mark(&resource.made.origin))),
        ];
        rows.push((Line::from(spans), Some(Node::Site(resource.made.clone()))));
    }
    if own.len() > MOST_RESOURCES {
        rows.push((Line::from(faint(format!("and {} smaller ones", own.len() - MOST_RESOURCES))), None));
    }
    rows
}

fn frame_rows(palette: &Palette, mark: &Mark) -> Vec<Row> {
    let call = plain(match mark.result {
        Code::RETURNED | Code::NEVER_RETURNED => format!(" called {}", mark.origin.call),
        result => format!(" called {}: {result}", mark.origin.call),
    });
    let mut rows = vec![(Line::from(vec![palette.owner(mark.owner()), call]), None)];
    for frame in mark.origin.frames.iter() {
        let what = frame.source.as_deref().or(frame.function.as_deref()).unwrap_or_default();
        let text = format!("  {}  {what}", frame.place());
        rows.push((Line::from(if frame.user { styled(text, STRONG) } else { faint(text) }), None));
    }
    rows
}

impl Node {
    fn name(&self, process: &Process) -> String {
        match self {
            Node::Process => format!("{} {}", process.pid, process.name),
            Node::Thread(tid) => process.thread_name(*tid),
            Node::Context(id) => {
                process.contexts.get(id).map_or_else(|| "context".to_owned(), |context| context.name())
            }
            Node::Owner(_, name) | Node::AllOf(name) => name.to_string(),
            Node::Site(mark) => mark.origin.place(),
        }
    }

    pub fn rows(&self, process: &Process, palette: &Palette) -> Vec<Row> {
        match self {
            Node::Process => process_rows(palette, process),
            Node::Thread(tid) => thread_rows(palette, process, *tid),
            Node::Context(id) => context_rows(palette, process, *id),
            Node::Owner(context, name) => resource_rows(process, name, |resource| resource.context == *context),
            Node::AllOf(name) => resource_rows(process, name, |resource| process.is_live(resource)),
            Node::Site(mark) => frame_rows(palette, mark),
        }
    }
}

impl Drill {
    pub fn new(pid: Pid) -> Drill {
        Drill { pid, path: vec![(Node::Process, 0)] }
    }

    pub fn title(&self, process: &Process) -> String {
        self.path.iter().map(|(node, _)| node.name(process)).collect::<Vec<_>>().join(" › ")
    }

    pub fn move_by(&mut self, process: &Process, rows: isize) {
        if let Some((node, row)) = self.path.last_mut() {
            *row = row.saturating_add_signed(rows).min(node.rows(process, &Palette::default()).len().saturating_sub(1));
        }
    }

    pub fn descend(&mut self, process: &Process) {
        let deeper =
            self.path.last().and_then(|(node, row)| node.rows(process, &Palette::default()).into_iter().nth(*row)?.1);
        self.path.extend(deeper.map(|node| (node, 0)));
    }
}
