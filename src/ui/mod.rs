//! The screen. A key becomes an action, an action updates the state, and the view is a pure function.

mod app;
mod drill;
#[cfg(all(has_agent, any(test, fuzzing)))]
pub mod fuzz;
mod keys;
mod lab_link;
mod live;
mod panels;
mod player;
mod prompt;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod timeline;
mod view;

pub use live::Controls;

use crate::capture::attach::Attachment;
use crate::capture::{Capture, procfs};
use crate::diagnose::Analysis;
use crate::event::{Event, GpuSample, Name, Pid, Reading};
use crate::lab::Lab;
use crate::monitor;
use crate::script::Script;
use anyhow::{Context, Result};
use app::{App, Outcome, Page};
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

/// Data is drawn at most this often. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(40);
/// Messages that may wait. It is small, so that a key never queues behind many events.
const INBOX: usize = 16;

pub enum Opening {
    Home,
    /// With its file, which is reloaded when it is saved.
    Script(Script, Option<PathBuf>),
    Live(Controls),
    Replay {
        name: String,
        analysis: Box<Analysis>,
        warning: Option<String>,
    },
}

enum Message {
    Input(crossterm::event::Event),
    /// A signal, or the loss of the terminal.
    Terminate,
    Gpu(Reading<GpuSample>),
    DriverUsers(Vec<(Pid, Name)>),
    Lab(u64, lab_link::Reply),
    Events(Vec<Event>),
    Output(Vec<u8>),
    Attached(Pid, Result<Attachment>),
    Extracted(Result<Script>),
}

pub struct Screen {
    sender: SyncSender<Message>,
    inbox: Receiver<Message>,
}

impl Screen {
    /// Fails if there is no terminal, saying what to use `instead`.
    pub fn new(instead: &str) -> Result<Screen> {
        terminal::require(instead)?;
        let (sender, inbox) = mpsc::sync_channel(INBOX);
        Ok(Screen { sender, inbox })
    }

    pub fn events(&self) -> impl FnMut(Vec<Event>) + Send + use<> {
        let sender = self.sender.clone();
        move |events| {
            if !events.is_empty() {
                let _ = sender.send(Message::Events(events));
            }
        }
    }

    pub fn output(&self) -> impl Fn(Vec<u8>) -> bool + Send + use<> {
        let sender = self.sender.clone();
        move |bytes| sender.send(Message::Output(bytes)).is_ok()
    }

    /// Runs the inspector. It returns a process if the user picked one and `attach` succeeded.
    pub fn inspect(
        self,
        lab: Lab,
        opening: Opening,
        attach: fn(Pid) -> Result<Attachment>,
    ) -> Result<Option<(Pid, Attachment)>> {
        let is_replay = matches!(opening, Opening::Replay { .. });
        let mut app = App::new(lab, opening, self.sender.clone());
        let start_monitors = || {
            if !is_replay {
                let sender = self.sender.clone();
                monitor::watch(move |sample| sender.send(Message::Gpu(sample)).is_ok());
            }
        };
        let picked = self.run(&mut app, start_monitors, Some(attach));
        let _ = std::io::stderr().write_all(app.unsaved_scripts().as_bytes());
        picked
    }

    /// Shows a capture until the user quits, and returns all that it saw.
    pub fn follow(self, lab: Lab, opening: Opening, capture: Capture) -> Result<Analysis> {
        let mut app = App::new(lab, opening, self.sender.clone());
        let shown = self.run(&mut app, || {}, None);
        let _ = std::io::stderr().write_all(app.unsaved_scripts().as_bytes());
        capture.stop();
        let waiter = std::thread::spawn(move || capture.wait());
        let mut done = false;
        while !done {
            done = waiter.is_finished();
            std::thread::sleep(Duration::from_millis(1));
            for message in self.inbox.try_iter() {
                if matches!(message, Message::Events(_)) {
                    app.receive(message);
                }
            }
        }
        waiter.join().ok().context("the capture failed")??;
        shown.and(app.into_analysis().context("nothing was being watched"))
    }

    /// Reading every process's mappings can be slow, so it rests in proportion.
    fn list_driver_users(&self) {
        let sender = self.sender.clone();
        std::thread::spawn(move || {
            loop {
                let began = Instant::now();
                let (users, cost) = (procfs::driver_users(), began.elapsed());
                if sender.send(Message::DriverUsers(users)).is_err() {
                    return;
                }
                std::thread::sleep((cost * 1000).clamp(Duration::from_secs(2), Duration::from_secs(60)));
            }
        });
    }

    fn run(
        &self,
        app: &mut App,
        after_first_frame: impl FnOnce(),
        attach: Option<fn(Pid) -> Result<Attachment>>,
    ) -> Result<Option<(Pid, Attachment)>> {
        let mut terminal = terminal::Terminal::open(self.sender.clone())?;
        let theme = theme::Theme::from_environment();
        let mut after_first_frame = Some(after_first_frame);
        let mut listing = false;
        let (mut stale, mut urgent, mut drawn) = (true, true, Instant::now());
        loop {
            stale |= app.tick();
            if stale && (urgent || drawn.elapsed() >= FRAME) {
                app.refresh();
                // A terminal that has gone takes no more frames, and that is a reason to leave quietly.
                if terminal.draw(|frame| app.hits = view::draw(frame.buffer_mut(), app, theme)).is_err() {
                    return Ok(None);
                }
                (stale, urgent, drawn) = (false, false, Instant::now());
                if let Some(start) = after_first_frame.take() {
                    start();
                }
                if app.page() == Page::Home && !std::mem::replace(&mut listing, true) {
                    self.list_driver_users();
                }
            }
            match self.inbox.recv_timeout(if stale { FRAME.saturating_sub(drawn.elapsed()) } else { app.patience() }) {
                Ok(Message::Terminate) | Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Ok(Message::Attached(pid, Ok(attachment))) => return Ok(Some((pid, attachment))),
                Ok(Message::Input(input)) => {
                    let Some(action) = keys::action(app, &input) else { continue };
                    match (app.update(action), attach) {
                        (Outcome::Quit, _) => return Ok(None),
                        (Outcome::Attach(pid), Some(attach)) => {
                            let sender = self.sender.clone();
                            std::thread::spawn(move || sender.send(Message::Attached(pid, attach(pid))).is_ok());
                        }
                        _ => (),
                    }
                    (stale, urgent) = (true, true);
                }
                Ok(message) => {
                    app.receive(message);
                    urgent |= app.player.as_mut().is_some_and(player::Player::take_news);
                    stale = true;
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}
