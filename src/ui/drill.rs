//! Looking deeper: from a process to a thread, a context, an owner, a resource and its source line.

use super::panels::state;
use super::theme::{STRONG, faint, owner, plain, styled};
use crate::event::{Name, Pid, ResourceKind, Tid};
use crate::text;
use crate::world::{ContextId, Holdings, Mark, Process, why};
use ratatui::text::Line;

const MOST_RESOURCES: usize = 500;

#[derive(Clone)]
pub enum Node {
    Process,
    Thread(Tid),
    Context(ContextId),
    /// With no context, what the owner has that belongs to none.
    Owner(Option<ContextId>, Name),
    Site(Mark),
}

pub struct Drill {
    pub pid: Pid,
    /// The way down, with the chosen row at each level.
    pub path: Vec<(Node, usize)>,
}

pub type Row = (Line<'static>, Option<Node>);

fn site_row(label: &str, mark: &Mark) -> Row {
    (
        Line::from(vec![
            plain(format!("{label} ")),
            owner(mark.owner()),
            faint(format!("  {} at {}", mark.origin.call, mark.origin.place())),
        ]),
        Some(Node::Site(mark.clone())),
    )
}

fn owner_rows(context: Option<ContextId>, holdings: &Holdings) -> impl Iterator<Item = Row> {
    let note = if context.is_some() { "" } else { "  in no context" };
    holdings.0.iter().map(move |(name, holding)| {
        (
            Line::from(vec![owner(name), plain(format!("  {}", holding.describe())), faint(note)]),
            Some(Node::Owner(context, name.clone())),
        )
    })
}

impl Node {
    fn name(&self, process: &Process) -> String {
        match self {
            Node::Process => format!("{} {}", process.pid, process.name),
            Node::Thread(tid) => process.thread_name(*tid),
            Node::Context(id) => {
                process.contexts.get(id).map_or_else(|| "context".to_owned(), |context| context.name())
            }
            Node::Owner(_, name) => name.to_string(),
            Node::Site(mark) => mark.origin.place(),
        }
    }

    pub fn rows(&self, process: &Process) -> Vec<Row> {
        match self {
            Node::Process => {
                let mut threads: Vec<_> = process.threads.iter().collect();
                threads.sort_by_key(|(_, thread)| thread.entries().next().is_none());
                let threads = threads.into_iter().map(|(tid, thread)| {
                    let name = plain(format!("thread {} {}  ", tid.0, thread.name.as_deref().unwrap_or_default()));
                    (
                        Line::from([vec![name], state::stack(process, thread, u64::MAX)].concat()),
                        Some(Node::Thread(*tid)),
                    )
                });
                let contexts = process.contexts.values().map(|context| {
                    (
                        Line::from(vec![
                            plain("context "),
                            state::badge(context, false),
                            faint(format!("  {}", why::fate(context))),
                        ]),
                        Some(Node::Context(context.id)),
                    )
                });
                threads.chain(contexts).chain(owner_rows(None, &process.unbound)).collect()
            }
            Node::Thread(tid) => {
                let entries =
                    process.threads.get(tid).into_iter().flat_map(|thread| thread.entries().rev()).take(MOST_RESOURCES);
                let rows = entries.flat_map(|entry| {
                    let context = process.context_of(entry);
                    let name = context.map_or_else(
                        || plain(why::context_name(process, entry.handle)),
                        |context| state::badge(context, false),
                    );
                    [
                        Some((Line::from(name), context.map(|context| Node::Context(context.id)))),
                        entry.placer().map(|by| site_row("  made current by", by)),
                    ]
                });
                let last = process
                    .threads
                    .get(tid)
                    .and_then(|thread| thread.last_call.as_ref())
                    .map(|last| site_row("last recorded call by", last));
                rows.flatten().chain(last).collect()
            }
            Node::Context(id) => {
                let Some(context) = process.contexts.get(id) else { return Vec::new() };
                let claims = process
                    .primaries
                    .values()
                    .filter(|primary| primary.context == Some(*id))
                    .flat_map(|primary| &primary.claims);
                let claims = claims.map(|claim| {
                    site_row(&format!("{} taken by", text::count(claim.count.into(), "reference")), &claim.first)
                });
                let life = [("made by", context.made.as_ref()), ("killed by", context.killer())]
                    .into_iter()
                    .filter_map(|(label, mark)| Some(site_row(label, mark?)));
                owner_rows(Some(*id), &context.holdings).chain(life).chain(claims).collect()
            }
            Node::Owner(context, name) => {
                let own = process.resources.iter().filter(|found| {
                    found.context == *context
                        && found.made.owner() == name
                        && found.freed.is_none()
                        && found.kind != ResourceKind::Function
                });
                let mut own: Vec<_> = own.collect();
                own.sort_by_key(|resource| (std::cmp::Reverse(resource.bytes), resource.made.index));
                let more = own
                    .len()
                    .checked_sub(MOST_RESOURCES)
                    .map(|more| (Line::from(faint(format!("and {more} smaller ones"))), None));
                let row = |resource: &&crate::world::Resource| {
                    let size = if resource.bytes > 0 { text::bytes(resource.bytes) } else { String::new() };
                    (
                        Line::from(vec![
                            plain(format!("{size:>9}  {}", resource.name())),
                            faint(format!("  {}", resource.made.origin.place())),
                        ]),
                        Some(Node::Site(resource.made.clone())),
                    )
                };
                own.iter().take(MOST_RESOURCES).map(row).chain(more).collect()
            }
            Node::Site(mark) => {
                let frames = mark.origin.frames.iter().map(|frame| {
                    let what = frame.source.as_ref().or(frame.function.as_ref()).map_or("", |text| text);
                    let text = format!("  {}  {what}", frame.place());
                    (Line::from(if frame.user { styled(text, STRONG) } else { faint(text) }), None)
                });
                [(
                    Line::from(vec![
                        owner(mark.owner()),
                        plain(format!(" called {}: {}", mark.origin.call, mark.result)),
                    ]),
                    None,
                )]
                .into_iter()
                .chain(frames)
                .collect()
            }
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
            *row = row.saturating_add_signed(rows).min(node.rows(process).len().saturating_sub(1));
        }
    }

    pub fn descend(&mut self, process: &Process) {
        let deeper = self.path.last().and_then(|(node, row)| node.rows(process).into_iter().nth(*row)?.1);
        self.path.extend(deeper.map(|node| (node, 0)));
    }
}
