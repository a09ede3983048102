//! The screen's whole state, and what data and time do to it. `update` has what actions do.

mod update;

use super::drill::Drill;
use super::keys::Action;
use super::live::Live;
use super::player::Player;
use super::prompt::Prompt;
use super::theme::{BAD, GOOD, STRONG, level_style};
use super::{Message, Opening};
use crate::diagnose::{Analysis, Finding};
use crate::event::{Event, GpuSample, Name, Pid, Reading, What};
use crate::lab::Lab;
use crate::world::{Process, World};
use ratatui::layout::Rect;
use ratatui::style::Style;
use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

const GPU_SAMPLES: usize = 240;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Page {
    Home,
    Player,
    Live,
}

pub enum Overlay {
    /// Each with how far it is scrolled.
    Help(usize),
    Gpus(usize),
    Explanation(usize),
    Finding(Box<Finding>, usize),
    Drill(Drill),
    ConfirmQuit,
}

pub enum Outcome {
    Stay,
    Quit,
    Attach(Pid),
}

#[derive(Default)]
pub struct Gpus {
    /// Each device's samples, oldest first.
    pub samples: BTreeMap<u32, VecDeque<GpuSample>>,
    /// Why there are none.
    pub missing: Option<Name>,
}

impl Gpus {
    fn add(&mut self, sample: GpuSample) {
        let samples = self.samples.entry(sample.index).or_default();
        samples.drain(..samples.len().saturating_sub(GPU_SAMPLES));
        samples.push_back(sample);
    }
}

#[derive(Default)]
pub struct Home {
    /// Which list has the focus: 0 for the lessons, 1 for the processes.
    pub list: usize,
    pub rows: [usize; 2],
    driver_users: Vec<(Pid, Name)>,
}

/// A process that uses a GPU, and what NVML says that it has on each.
pub struct GpuUser {
    pub pid: Pid,
    /// None if NVML lists it, but it is not to be seen here.
    pub name: Option<Name>,
    pub memory: Vec<(u32, Reading<u64>)>,
}

pub struct App {
    pub home: Home,
    pub player: Option<Player>,
    pub live: Option<Live>,
    /// The lesson picker is showing, over a script that stays open.
    picking: bool,
    /// A finding is being turned into a script, on another thread.
    pub extracting: bool,
    pub overlay: Option<Overlay>,
    pub prompt: Option<Prompt>,
    /// A message for the footer, until the next key.
    pub toast: Option<(String, Style)>,
    pub gpus: Gpus,
    /// What a click does where, as last drawn.
    pub hits: Vec<(Rect, Action)>,
    typed: Vec<String>,
    /// Scripts that were closed without being saved.
    unsaved: Vec<String>,
    lab: Lab,
    sender: SyncSender<Message>,
}

impl App {
    pub fn new(lab: Lab, opening: Opening, sender: SyncSender<Message>) -> App {
        let mut app = App {
            home: Home::default(),
            player: None,
            live: None,
            picking: false,
            extracting: false,
            overlay: None,
            prompt: None,
            toast: None,
            gpus: Gpus::default(),
            hits: Vec::new(),
            typed: Vec::new(),
            unsaved: Vec::new(),
            lab,
            sender,
        };
        match opening {
            Opening::Home => {}
            Opening::Script(script, file) => app.play(script, file),
            Opening::Live(controls) => app.live = Some(Live::watching(controls)),
            Opening::Replay { name, analysis, warning } => {
                for sample in analysis.world().gpus.values() {
                    app.gpus.add((**sample).clone());
                }
                app.gpus.missing = Some("the trace has no readings".into());
                let mut live = Live::replaying(
                    *analysis,
                    format!("replay of {name}{}", if warning.is_some() { " (incomplete)" } else { "" }),
                );
                live.judge();
                (app.live, app.toast) = (Some(live), warning.map(|warning| (warning, BAD)));
            }
        }
        app
    }

    fn play(&mut self, script: crate::script::Script, file: Option<std::path::PathBuf>) {
        self.close_script();
        (self.player, self.picking, self.overlay) =
            (Some(Player::new(self.lab.clone(), script, file, self.sender.clone())), false, None);
    }

    fn close_script(&mut self) {
        self.unsaved.extend(self.player.take().and_then(|player| player.unsaved_work()));
    }

    /// Every script that was changed and not saved, to print on the way out.
    pub fn unsaved_scripts(&mut self) -> String {
        self.close_script();
        let lines =
            self.unsaved.iter().flat_map(|text| ["# This script was not saved:"].into_iter().chain(text.lines()));
        lines.map(|line| format!("{}\n", crate::text::clean(line))).collect()
    }

    pub fn into_analysis(self) -> Option<Analysis> {
        self.live.map(|live| live.analysis)
    }

    pub fn page(&self) -> Page {
        match (&self.player, &self.live) {
            _ if self.picking => Page::Home,
            (Some(_), _) => Page::Player,
            (None, Some(_)) => Page::Live,
            (None, None) => Page::Home,
        }
    }

    pub fn world(&self) -> Option<&World> {
        self.player.as_ref().map(|player| &player.world).or_else(|| self.live.as_ref().map(Live::world))
    }

    /// A process as the page shows it.
    pub fn process(&self, pid: Pid) -> Option<&Process> {
        let process = self.world()?.process(pid)?;
        match (&self.live, &self.player) {
            (Some(live), None) => Some(live.state_of(process)),
            _ => Some(process),
        }
    }

    /// Those that NVML lists and those that have the driver loaded: in a container the two differ.
    pub fn gpu_users(&self) -> Vec<GpuUser> {
        let mut users: BTreeMap<Pid, GpuUser> = self
            .home
            .driver_users
            .iter()
            .map(|(pid, name)| (*pid, GpuUser { pid: *pid, name: Some(name.clone()), memory: Vec::new() }))
            .collect();
        for sample in self.gpus.samples.values().filter_map(VecDeque::back) {
            for process in sample.processes.iter().flatten() {
                let user = users.entry(process.pid).or_insert_with(|| GpuUser {
                    pid: process.pid,
                    name: None,
                    memory: Vec::new(),
                });
                user.memory.push((sample.index, process.bytes.clone()));
            }
        }
        users.into_values().collect()
    }

    pub fn receive(&mut self, message: Message) {
        match message {
            Message::Gpu(Ok(sample)) => self.gpus.add(sample),
            Message::Gpu(Err(reason)) => self.gpus.missing = Some(reason),
            Message::DriverUsers(users) => self.home.driver_users = users,
            Message::Lab(run, reply) => {
                if let Some(player) = &mut self.player {
                    player.receive(run, reply);
                }
            }
            Message::Events(events) => self.take_events(&events),
            Message::Output(bytes) => {
                if let Some(live) = &mut self.live {
                    live.take_output(&bytes);
                }
            }
            Message::Attached(_, result) => self.toast = result.err().map(|error| (format!("{error:#}"), BAD)),
            Message::Extracted(script) => {
                self.extracting = false;
                self.toast = Some(match script {
                    Ok(script) => {
                        self.play(script, None);
                        ("Space steps through it, w saves it, and Esc goes back to the program.".to_owned(), STRONG)
                    }
                    Err(error) => (format!("{error:#}"), BAD),
                });
            }
            Message::Input(_) | Message::Terminate => {}
        }
    }

    fn take_events(&mut self, events: &[Event]) {
        if let Some(live) = &mut self.live {
            live.take_events(events);
        }
        for event in events {
            match &event.what {
                What::Gpu(sample) => self.gpus.add((**sample).clone()),
                What::NoGpus(reason) => self.gpus.missing = Some(reason.clone()),
                _ => {}
            }
        }
    }

    /// Does what is due by the clock, and says whether the screen changed.
    pub fn tick(&mut self) -> bool {
        let mut changed = false;
        if let Some(player) = &mut self.player {
            changed |= player.auto_play();
            if let Some(reloaded) = player.reload() {
                self.toast = Some(reloaded.map_or_else(
                    |error| (format!("not reloaded: {error:#}"), BAD),
                    |()| ("The file was saved, and has been reloaded.".to_owned(), GOOD),
                ));
                changed = true;
            }
        }
        if let Some(new) = self.live.as_mut().and_then(Live::judge) {
            let announce = |found: Finding| {
                (
                    format!("New finding: {} {}. Enter shows it.", found.level.word(), found.kind.name),
                    level_style(found.level),
                )
            };
            self.toast = new.map(announce).or(self.toast.take());
            changed = true;
        }
        changed
    }

    /// How long nothing can be due.
    pub fn patience(&self) -> Duration {
        let soon = self.player.as_ref().is_some_and(|player| player.auto.is_some())
            || self.live.as_ref().is_some_and(Live::needs_judging);
        let has_file = self.player.as_ref().is_some_and(|player| player.file().is_some());
        Duration::from_millis(if soon {
            50
        } else if has_file {
            300
        } else {
            60_000
        })
    }

    /// Makes what the view reads agree with the cursor. It is put off until a frame needs it.
    pub fn refresh(&mut self) {
        if let Some(player) = &mut self.player {
            player.refresh();
        }
    }
}
