//! Attaching to a running process and its descendants. One that has an agent is simply joined; any
//! other is entered with `ptrace`.

#[cfg(has_agent)]
mod inject;
pub mod refusal;
#[cfg(has_agent)]
mod safe_point;
#[cfg(has_agent)]
mod target;

use super::install::{self, Temporary};
use super::procfs::{self, Identity};
use super::pump::{Order, Source};
use super::region::View;
use super::tap::Tap;
use super::{Capture, Sink, scout};
use crate::blame::under_root;
use crate::event::wire::{AGENT_PREFIX, Hints, REGION_NAME, state};
use crate::event::{Pid, Watch};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long the agent may take to load once its thread has been started.
const LOAD_PATIENCE: Duration = Duration::from_secs(10);

/// Learns about the driver build at a path, outside the target.
pub type Calibrate = fn(&Path) -> Hints;

/// The agent's files, which a process that is still waiting for CUDA needs until we leave.
#[derive(Clone, Default)]
pub struct Files(Arc<Mutex<Vec<Temporary>>>);

impl Files {
    pub fn remove(&self) {
        drop(self.0.lock().map(|mut files| files.clear()));
    }
}

pub struct Attachment {
    root: Identity,
    entered: Vec<(Identity, Result<View>)>,
    calibrate: Calibrate,
    pub files: Files,
    /// The longest that any thread was held up, if one had to be borrowed.
    pub pause: Option<Duration>,
}

/// The process's own region, if its agent has made one.
fn find_region(pid: Pid) -> Result<Option<View>> {
    let files = procfs::open_files(pid, &format!("/memfd:{REGION_NAME}"))
        .into_iter()
        .filter_map(|path| File::options().read(true).write(true).open(path).ok());
    let mut views = files.filter_map(|file| View::open(&file).transpose()).collect::<Result<Vec<View>>>()?;
    // While an agent replaces its region, both are open for a moment.
    views.sort_by_key(|view| view.inode);
    Ok(views.pop())
}

/// Asks about the driver only if its file is root's or our own, since that means running it.
fn hints_for(pid: Pid, calibrate: Calibrate) -> Hints {
    let driver = procfs::mappings(pid).into_iter().find(|mapping| mapping.is_named("libcuda.so"));
    let path = driver.map(|driver| under_root(procfs::foreign_root(pid).as_deref(), &driver.path));
    let trusted = |path: &Path| {
        path.metadata()
            .is_ok_and(|file| [0, nix::unistd::geteuid().as_raw()].contains(&file.uid()) && file.mode() & 0o002 == 0)
    };
    let same_user = refusal::user_of(pid) == Some(nix::unistd::geteuid().as_raw());
    let guarded = |path: &Path| same_user || procfs::foreign_root(pid).is_none() && path.ancestors().all(trusted);
    path.filter(|path| path.is_file() && guarded(path)).map_or_else(Hints::default, |path| calibrate(&path))
}

#[cfg(has_agent)]
use inject::inject;

#[cfg(not(has_agent))]
fn inject(_: Pid, _: &Path, _: Option<u64>, _: Hints) -> Result<Duration> {
    install::require_agent().map(|()| Duration::ZERO)
}

/// Returns the process's region, and how long a thread was paused if one was.
fn enter(pid: Pid, calibrate: Calibrate, files: &Files) -> Result<(View, Option<Duration>)> {
    refusal::check_visible(pid)?;
    let mut asleep = None;
    if let Some(view) = find_region(pid)? {
        let tap = Tap::new(view);
        tap.renew_lease();
        // An agent that had just found its lease expired needs a moment to say so.
        std::thread::sleep(Duration::from_millis(5));
        let view = Arc::into_inner(tap.view).context("the region is in use")?;
        if view.state() != state::ASLEEP {
            return Ok((view, None));
        }
        asleep = Some(view);
    }
    let loaded = procfs::mappings(pid).into_iter().any(|mapping| mapping.is_named(AGENT_PREFIX));
    if loaded && asleep.is_none() {
        return await_region(pid, None, Duration::from_secs(1))
            .map(|view| (view, None))
            .context("it has an agent that shares nothing: it is a forked child that has not called CUDA, or it closed the agent's file. Attach to its parent, or use `ctxtop run`");
    }
    refusal::check_traceable(pid)?;
    let hints = hints_for(pid, calibrate);
    let agent = Temporary::for_process(procfs::foreign_root(pid).as_deref(), refusal::user_of(pid).unwrap_or(0))?;
    let pause = inject(pid, &agent.path, asleep.as_ref().map(|view| view.region().header.entry.load(Relaxed)), hints)?;
    let view = await_region(pid, asleep.map(|view| view.inode), LOAD_PATIENCE)?;
    if view.state() == state::WAITING {
        drop(files.0.lock().map(|mut files| files.push(agent)));
    }
    Ok((view, Some(pause)))
}

fn await_region(pid: Pid, old: Option<u64>, patience: Duration) -> Result<View> {
    let began = Instant::now();
    while began.elapsed() < patience {
        if let Some(view) = find_region(pid)?.filter(|view| Some(view.inode) != old) {
            return Ok(view);
        }
        refusal::check_visible(pid)?;
        std::thread::sleep(Duration::from_millis(2));
    }
    bail!(
        "the agent did not start in {} s. The process may be unable to start a thread or to load a library, or have an older glibc than this ctxtop was built for. Start it with `ctxtop run`",
        patience.as_secs()
    )
}

/// What the scout knows about one process.
#[derive(Default)]
struct Note {
    refused: bool,
    /// The region that the pump has, and whether it is the final one.
    region: Option<(u64, bool)>,
}

impl Note {
    fn order(&mut self, identity: Identity, entered: Result<View>) -> Order {
        match entered {
            Ok(view) => {
                self.region = Some((view.inode, view.state() != state::WAITING));
                Order::Tap(identity, view)
            }
            Err(error) => {
                self.refused = true;
                Order::Found(identity, Watch::Unhooked(format!("{error:#}").into()))
            }
        }
    }
}

impl Attachment {
    /// Enters the process and its descendants. It fails only if none that matters could be entered.
    pub fn open(pid: Pid, calibrate: Calibrate) -> Result<Attachment> {
        install::require_agent()?;
        let refused = || format!("cannot attach to process {pid}");
        let root = refusal::check_visible(pid).with_context(refused)?;
        let mut targets = procfs::descendants(pid);
        targets.retain(|child| procfs::has_driver(child.pid) && child.pid.0 != std::process::id());
        // A launcher that has no use for CUDA itself is left alone.
        if targets.is_empty() || procfs::has_driver(pid) {
            targets.insert(0, root);
        }
        let mut attachment = Attachment { root, entered: Vec::new(), calibrate, files: Files::default(), pause: None };
        for identity in targets {
            if identity != root && is_idle_fork(identity) {
                continue;
            }
            let entered = enter(identity.pid, calibrate, &attachment.files).map(|(view, pause)| {
                attachment.pause = attachment.pause.max(pause);
                view
            });
            attachment.entered.push((identity, entered));
            for view in attachment.entered.iter().filter_map(|(_, entered)| entered.as_ref().ok()) {
                view.region().header.lease.fetch_max(super::now() + 15_000_000_000, Relaxed);
            }
        }
        if attachment.entered.iter().all(|(_, entered)| entered.is_err())
            && let Some((_, Err(error))) = attachment.entered.drain(..).next()
        {
            return Err(error.context(refused()));
        }
        Ok(attachment)
    }

    pub fn capture(self, sink: Sink) -> Capture {
        let Attachment { root, entered, calibrate, files, .. } = self;
        let capture = Capture::start(Source::Attached(root), sink);
        let _ = capture.orders.send(Order::Found(root, Watch::NoCuda));
        let mut first_notes = std::collections::HashMap::new();
        for (identity, entered) in entered {
            if let Ok(view) = &entered {
                view.region().header.lease.store(super::now() + 2_000_000_000, Relaxed);
            }
            let _ = capture
                .orders
                .send(first_notes.entry(identity.pid).or_insert_with(Note::default).order(identity, entered));
        }
        scout::spawn(root, capture.orders.clone(), move |identity, note: &mut Note| {
            if let Some(first) = first_notes.remove(&identity.pid) {
                *note = first;
            }
            match note.region {
                _ if note.refused || identity.pid.0 == std::process::id() => None,
                Some((inode, settled)) => {
                    let found = find_region(identity.pid).ok().flatten()?;
                    // We were stopped for longer than the lease, so the agent has to be woken.
                    let entered = if found.state() == state::ASLEEP && settled {
                        enter(identity.pid, calibrate, &files).map(|(view, _)| view)
                    } else {
                        Ok(found)
                    };
                    entered.as_ref().map_or(true, |view| view.inode != inode).then(|| note.order(identity, entered))
                }
                None if procfs::has_driver(identity.pid) && !is_idle_fork(identity) => {
                    Some(note.order(identity, enter(identity.pid, calibrate, &files).map(|(view, _)| view)))
                        .filter(|_| identity.is_alive())
                }
                None => None,
            }
        });
        capture
    }
}

/// Whether this is a copy of its parent that has no region of its own, such as a data loader's worker.
/// CUDA cannot work there if the parent had started it, and a thread of ours could meet a held lock.
fn is_idle_fork(identity: Identity) -> bool {
    let driver = |pid: Pid| {
        procfs::mappings(pid).into_iter().find(|mapping| mapping.is_named("libcuda.so")).map(|mapping| mapping.range)
    };
    let copied =
        identity.parent.is_some_and(|parent| driver(parent).is_some() && driver(parent) == driver(identity.pid));
    let parent_started = identity
        .parent
        .is_some_and(|parent| matches!(find_region(parent), Ok(Some(view)) if view.state() != state::WAITING));
    copied && parent_started && !matches!(find_region(identity.pid), Ok(Some(_)))
}
