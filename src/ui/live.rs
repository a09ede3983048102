//! Looking at real processes, as they run or from a trace.

use super::timeline::{Filter, REACH};
use crate::diagnose::{Analysis, Finding, Level};
use crate::event::{Event, Pid};
use crate::world::{Process, World};
use std::collections::VecDeque;
use std::io::Write;
use std::process::ChildStdin;
use std::time::{Duration, Instant};

/// The memory for the past of a live program. Older events leave the screen, but stay in a trace.
const HISTORY_BYTES: usize = 128 << 20;
const OUTPUT_LINES: usize = 2000;
const LONGEST_LINE: usize = 2000;
const JUDGE_INTERVAL: Duration = Duration::from_millis(100);

/// The process at the root of what is watched.
pub struct Controls {
    pub pid: Pid,
    pub input: Option<ChildStdin>,
    /// Whether we started it, rather than attached to it.
    pub started: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Focus {
    Processes,
    Findings,
    Timeline,
    Output,
}

pub struct Live {
    pub analysis: Analysis,
    /// None for a trace.
    pub controls: Option<Controls>,
    pub title: String,
    /// While paused: the world after some of the events. Recording goes on.
    pub past: Option<World>,
    pub findings: Vec<Finding>,
    judged: Option<(u64, Instant)>,
    pub focus: Focus,
    /// The panel at the bottom, which stays while the processes have the focus.
    pub lower: Focus,
    chosen: Option<Pid>,
    pub finding: usize,
    pub filter: Filter,
    pub output: VecDeque<Vec<u8>>,
    /// Lines up from the end.
    pub output_scroll: usize,
}

impl Live {
    pub fn watching(controls: Controls) -> Live {
        let title = format!("{} {}", if controls.started { "watching" } else { "attached to" }, controls.pid);
        let lower = if controls.started { Focus::Output } else { Focus::Timeline };
        Live { controls: Some(controls), lower, ..Live::replaying(Analysis::new(HISTORY_BYTES), title) }
    }

    pub fn replaying(analysis: Analysis, title: String) -> Live {
        Live {
            analysis,
            controls: None,
            title,
            past: None,
            findings: Vec::new(),
            judged: None,
            focus: Focus::Processes,
            lower: Focus::Timeline,
            chosen: None,
            finding: 0,
            filter: Filter::default(),
            output: VecDeque::new(),
            output_scroll: 0,
        }
    }

    pub fn world(&self) -> &World {
        self.past.as_ref().unwrap_or(self.analysis.world())
    }

    /// The chosen process, or else the first that is watched.
    pub fn process(&self) -> Option<&Process> {
        let tree = self.world().tree();
        let first = tree.iter().find(|(_, process)| process.is_watched()).or(tree.first()).map(|(_, process)| *process);
        self.chosen.and_then(|pid| self.world().process(pid)).or(first)
    }

    /// What to show of a process: once it has ended, its last state before exit took it apart.
    pub fn state_of<'a>(&self, process: &'a Process) -> &'a Process {
        if self.past.is_none() && process.ending.is_some() { process.settled() } else { process }
    }

    /// Whether a program that we started is still running.
    pub fn is_running_ours(&self) -> bool {
        let ours = self.controls.as_ref().filter(|controls| controls.started);
        ours.is_some_and(|controls| {
            self.analysis.world().process(controls.pid).is_none_or(|process| process.ending.is_none())
        })
    }

    pub fn has_output(&self) -> bool {
        self.controls.as_ref().is_some_and(|controls| controls.started)
    }

    pub fn take_events(&mut self, events: &[Event]) {
        for event in events {
            self.analysis.push(event);
        }
    }

    pub fn take_output(&mut self, bytes: &[u8]) {
        for (at, piece) in bytes.split(|byte| *byte == b'\n').enumerate() {
            if at > 0 || self.output.is_empty() {
                self.output.drain(..self.output.len().saturating_sub(OUTPUT_LINES));
                self.output.push_back(Vec::new());
            }
            if let Some(line) = self.output.back_mut() {
                line.extend_from_slice(piece);
                line.drain(..line.len().saturating_sub(LONGEST_LINE));
            }
        }
    }

    pub fn needs_judging(&self) -> bool {
        self.judged.is_none_or(|(events, _)| events != self.analysis.world().events)
    }

    /// Brings the findings up to date if that is due. Returns a new one to announce, if there is one.
    pub fn judge(&mut self) -> Option<Option<Finding>> {
        if !self.needs_judging() || self.judged.is_some_and(|(_, when)| when.elapsed() < JUDGE_INTERVAL) {
            return None;
        }
        let old = std::mem::replace(&mut self.findings, self.analysis.findings());
        self.judged = Some((self.analysis.world().events, Instant::now()));
        let is_new = |found: &Finding| {
            found.level > Level::Note
                && !old
                    .iter()
                    .any(|old| old.kind == found.kind && old.level == found.level && old.since() == found.since())
        };
        let new = self.findings.iter().position(is_new);
        self.finding = self.finding.min(self.findings.len().saturating_sub(1));
        if self.past.is_none()
            && let Some(new) = new
        {
            (self.finding, self.focus, self.lower) = (new, Focus::Findings, Focus::Findings);
        }
        Some(new.map(|at| self.findings[at].clone()))
    }

    pub fn focus_on(&mut self, focus: Focus) {
        self.focus = focus;
        if focus != Focus::Processes {
            self.lower = focus;
        }
    }

    pub fn next_panel(&mut self) {
        self.focus_on(match self.focus {
            Focus::Processes => Focus::Findings,
            Focus::Findings => Focus::Timeline,
            Focus::Timeline if self.has_output() => Focus::Output,
            Focus::Timeline | Focus::Output => Focus::Processes,
        });
    }

    pub fn choose(&mut self, row: usize) {
        let tree = self.world().tree();
        self.chosen = tree.get(row).or(tree.last()).map(|(_, process)| process.pid);
    }

    pub fn chosen_row(&self) -> usize {
        let chosen = self.process().map(|process| process.pid);
        self.world().tree().iter().position(|(_, process)| Some(process.pid) == chosen).unwrap_or(0)
    }

    pub fn move_by(&mut self, rows: isize) {
        match self.focus {
            Focus::Processes => self.choose(self.chosen_row().saturating_add_signed(rows)),
            Focus::Findings => {
                self.finding = self.finding.saturating_add_signed(rows).min(self.findings.len().saturating_sub(1))
            }
            Focus::Timeline => self.scrub(rows),
            Focus::Output => {
                self.output_scroll = self.output_scroll.saturating_add_signed(-rows).min(self.output.len())
            }
        }
    }

    /// Shows the world just after the event with this index.
    pub fn seek(&mut self, index: u64, pid: Option<Pid>) {
        self.past = Some(self.analysis.history.world_after(index.saturating_add(1)));
        self.chosen = pid.or(self.chosen);
    }

    /// Moves by a number of matching events. The first move from the present only pauses.
    pub fn scrub(&mut self, events: isize) {
        let (history, shown) = (&self.analysis.history, self.world().events);
        let found = match events {
            _ if self.past.is_none() && self.controls.is_none() && events > 0 => {
                self.filter.from(history, history.start()).next()
            }
            _ if self.past.is_none() => self.filter.before(history, shown).next(),
            ..0 => self.filter.before(history, shown.saturating_sub(1)).take(events.unsigned_abs()).last(),
            _ => self.filter.from(history, shown).take(events.unsigned_abs()).last(),
        };
        match found {
            Some((index, event)) => self.seek(index, Some(event.pid)),
            // Nothing matched within reach, so the next press searches on from there.
            None if events < 0 && shown > history.start() + REACH => self.seek(shown - REACH, None),
            None if events > 0 && shown + REACH < history.now().events => self.seek(shown + REACH, None),
            None => {}
        }
        self.focus_on(Focus::Timeline);
    }

    pub fn leap(&mut self, twentieths: isize) {
        let (start, end) = (self.analysis.history.start(), self.analysis.world().events);
        let stride = ((end - start) / 20).max(2) as i64;
        self.seek(
            self.world().events.saturating_sub(1).saturating_add_signed(stride * twentieths as i64).clamp(start, end),
            None,
        );
        self.focus_on(Focus::Timeline);
    }

    /// A line is short enough for the pipe to take, unless the program reads none of them.
    pub fn send_input(&mut self, line: &str) -> Option<()> {
        let input = self.controls.as_mut()?.input.as_mut()?;
        let _ = nix::fcntl::fcntl(&*input, nix::fcntl::FcntlArg::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK));
        input.write_all(format!("{line}\n").as_bytes()).ok()
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        if self.is_running_ours()
            && let Some(controls) = &self.controls
        {
            // The program leads a process group of its own.
            let _ = nix::sys::signal::killpg(nix::unistd::Pid::from_raw(controls.pid.0 as i32), signal);
        }
    }
}
