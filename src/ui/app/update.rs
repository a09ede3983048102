//! What each action does: to the prompt if one is open, else to the overlay, else to the page.

use super::{App, Outcome, Overlay, Page};
use crate::diagnose::{CallRole, Finding};
use crate::script::{self, Script, lessons};
use crate::ui::Message;
use crate::ui::drill::Drill;
use crate::ui::keys::Action;
use crate::ui::live::Focus;
use crate::ui::prompt::{Prompt, Purpose};
use crate::ui::theme::{BAD, GOOD, STRONG};
use crate::ui::timeline::Filter;
use crate::world::Past;
use anyhow::{Context, Result, bail};
use crossterm::event::KeyCode;
use nix::sys::signal::Signal;
use std::path::Path;

const SANDBOX: &str = "title Sandbox\nsay Press : before each action that you type, such as `torch: cudaMalloc x 1GiB` or `numba: reset`. Tab completes, and w saves it all as a script.\n";

fn script_for(past: &Past, finding: &Finding) -> Result<Script> {
    Ok(script::parse(&format!("my-{}", finding.kind.name), &crate::reduce::extract(past, finding)?.both())?)
}

impl App {
    pub fn update(&mut self, action: Action) -> Outcome {
        if action != Action::Redraw {
            self.toast = None;
        }
        self.refresh();
        self.act(action).unwrap_or_else(|error| {
            self.toast = Some((format!("{error:#}"), BAD));
            Outcome::Stay
        })
    }

    fn act(&mut self, action: Action) -> Result<Outcome> {
        let confirming = matches!(self.overlay, Some(Overlay::ConfirmQuit));
        let running = self.live.as_ref().filter(|live| live.is_running_ours());
        match (action, running) {
            (Action::Redraw, _) => {}
            (Action::Back, _) if self.prompt.is_some() => self.prompt = None,
            (Action::Type(key), _) if key.code == KeyCode::Enter => self.submit()?,
            (Action::Type(key), _) => {
                if let Some(prompt) = &mut self.prompt {
                    prompt.press(key, &self.typed, self.player.as_ref().map(|player| &player.script));
                }
            }
            (Action::Paste(text), _) => {
                if let Some(prompt) = &mut self.prompt {
                    prompt.paste(&text);
                }
            }
            (action @ (Action::Terminate | Action::Interrupt), Some(live)) if confirming => {
                live.signal(if action == Action::Terminate { Signal::SIGTERM } else { Signal::SIGINT });
                self.overlay = None;
            }
            (Action::Quit | Action::Interrupt, Some(_)) if !confirming => {
                (self.overlay, self.prompt) = (Some(Overlay::ConfirmQuit), None)
            }
            (Action::Quit | Action::Interrupt, _) => return Ok(Outcome::Quit),
            (Action::Help, _) => {
                self.overlay = (!matches!(self.overlay, Some(Overlay::Help(_)))).then_some(Overlay::Help(0))
            }
            (Action::Gpus, _) => {
                self.overlay = (!matches!(self.overlay, Some(Overlay::Gpus(_)))).then_some(Overlay::Gpus(0))
            }
            (action, _) if self.overlay.is_some() => self.in_overlay(action)?,
            (action, _) => match self.page() {
                Page::Home => return self.at_home(action),
                Page::Player => self.in_player(action)?,
                Page::Live => self.in_live(action)?,
            },
        }
        Ok(Outcome::Stay)
    }

    fn submit(&mut self) -> Result<()> {
        let Some(prompt) = &self.prompt else { return Ok(()) };
        let (purpose, text) = (prompt.purpose, prompt.input.value().trim().to_owned());
        match (purpose, &mut self.player, &mut self.live) {
            (Purpose::Filter, _, Some(live)) => {
                live.filter = Filter::new(&text);
                live.focus_on(Focus::Timeline);
            }
            (Purpose::ProgramInput, _, Some(live)) => {
                live.send_input(prompt.input.value()).context("the program is not reading input from this screen")?
            }
            _ if text.is_empty() => {}
            (Purpose::Save, Some(player), _) => {
                player.save(Path::new(&text))?;
                self.toast = Some((format!("Saved {text}."), GOOD));
            }
            (Purpose::Change, Some(player), _) => player.change(Some(&text))?,
            (_, Some(player), _) => player.insert(&text, purpose == Purpose::Insert)?,
            _ => {}
        }
        // A line with a mistake stays, to be corrected.
        self.prompt = None;
        self.typed.extend(Some(text).filter(|text| !text.is_empty() && self.typed.last() != Some(text)));
        Ok(())
    }

    fn in_overlay(&mut self, action: Action) -> Result<()> {
        let Some(mut overlay) = self.overlay.take() else { return Ok(()) };
        match (&mut overlay, action) {
            (Overlay::Drill(drill), action) => {
                let Some(process) = self.process(drill.pid) else { return Ok(()) };
                match action {
                    Action::Move(rows) => drill.move_by(process, rows),
                    Action::Enter | Action::Step => drill.descend(process),
                    Action::Pick(_, row) => {
                        drill.move_by(process, isize::MIN);
                        drill.move_by(process, row as isize);
                        drill.descend(process);
                    }
                    Action::Back | Action::StepBack if drill.path.len() > 1 => drop(drill.path.pop()),
                    _ => return Ok(()),
                }
            }
            (Overlay::Finding(..), Action::Extract) => return self.in_live(Action::Extract),
            (Overlay::Finding(finding, chosen), Action::Move(rows)) => {
                *chosen = chosen.saturating_add_signed(rows).min(finding.calls().count().saturating_sub(1));
                if let (Some(live), Some((_, mark))) = (&mut self.live, finding.calls().nth(*chosen)) {
                    live.seek(mark.index, Some(mark.pid));
                }
            }
            (Overlay::Finding(..), _) => {
                if let Some(live) = &mut self.live {
                    live.focus_on(Focus::Timeline);
                }
                return Ok(());
            }
            (Overlay::Help(scroll) | Overlay::Gpus(scroll) | Overlay::Explanation(scroll), Action::Move(rows)) => {
                *scroll = scroll.saturating_add_signed(rows).min(500)
            }
            _ => return Ok(()),
        }
        self.overlay = Some(overlay);
        Ok(())
    }

    fn open_lesson(&mut self, name: &str, text: &str) -> Result<()> {
        self.play(script::parse(name, text)?, None);
        self.home.rows[0] = lessons::ALL.iter().position(|lesson| lesson.name == name).unwrap_or(lessons::ALL.len());
        Ok(())
    }

    fn at_home(&mut self, action: Action) -> Result<Outcome> {
        let users = self.gpu_users();
        let (list, last) = (self.home.list, [lessons::ALL.len(), users.len().saturating_sub(1)]);
        match action {
            Action::Move(rows) => {
                self.home.rows[list] = self.home.rows[list].saturating_add_signed(rows).min(last[list])
            }
            Action::First => self.home.rows[list] = 0,
            Action::Last => self.home.rows[list] = last[list],
            Action::Tab | Action::Step | Action::StepBack => self.home.list = 1 - list,
            Action::Back => self.picking = false,
            Action::Pick(picked, row) if (picked, row) != (list, self.home.rows[list]) => {
                (self.home.list, self.home.rows[picked]) = (picked, row)
            }
            Action::Command => {
                self.open_lesson("sandbox", SANDBOX)?;
                self.prompt = Some(Prompt::new(Purpose::Command, ""));
            }
            Action::Enter | Action::Pick(..) if list == 0 => {
                let (name, text) = lessons::ALL
                    .get(self.home.rows[0])
                    .map_or(("sandbox", SANDBOX), |lesson| (lesson.name, lesson.text));
                self.open_lesson(name, text)?;
            }
            Action::Enter | Action::Pick(..) => {
                let pid = users
                    .get(self.home.rows[1])
                    .context("no process here uses a GPU. `ctxtop attach PID` takes any other")?
                    .pid;
                self.toast = Some((format!("Attaching to {pid}…"), STRONG));
                return Ok(Outcome::Attach(pid));
            }
            _ => {}
        }
        Ok(Outcome::Stay)
    }

    fn in_player(&mut self, action: Action) -> Result<()> {
        let Some(player) = &mut self.player else { return Ok(()) };
        let mut ask = |purpose, text: &str| self.prompt = Some(Prompt::new(purpose, text));
        match action {
            Action::Step => player.go_by(1),
            Action::StepBack => player.go_by(-1),
            Action::Move(steps) => player.go_by(steps),
            Action::First => player.go_to(0),
            Action::Last => player.go_to(usize::MAX),
            Action::Pick(_, beat) => player.go_to(beat + 1),
            Action::Answer(choice) => player.answer(choice),
            Action::AutoPlay => player.toggle_auto_play(),
            Action::Restart => player.restart(),
            Action::Command => ask(Purpose::Command, ""),
            Action::Insert => ask(Purpose::Insert, ""),
            Action::Change => ask(
                Purpose::Change,
                &player
                    .target()
                    .and_then(|beat| player.step(beat))
                    .context("there is no action here to change")?
                    .1
                    .text(),
            ),
            Action::Undo => player.undo(),
            Action::Skip => player.change(None)?,
            Action::Bench => player.toggle_bench()?,
            Action::Save => ask(
                Purpose::Save,
                &player
                    .file()
                    .map_or_else(|| format!("{}.ctx", player.script.name), |file| file.to_string_lossy().into_owned()),
            ),
            Action::Enter => self.overlay = Some(Overlay::Explanation(0)),
            Action::Tab => {
                self.overlay = Some(Overlay::Drill(Drill::new(
                    player
                        .world
                        .processes
                        .values()
                        .find(|process| process.ending.is_none())
                        .context("nothing has run yet: press space")?
                        .pid,
                )))
            }
            Action::Back | Action::Lessons if self.live.is_some() => self.close_script(),
            Action::Back | Action::Lessons => (self.picking, self.home.list) = (true, 0),
            Action::NextLesson => {
                let Some(next) = lessons::after(&player.script.name) else {
                    bail!("there is no next lesson: l lists them all")
                };
                self.open_lesson(next.name, next.text)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn in_live(&mut self, action: Action) -> Result<()> {
        let Some(live) = &mut self.live else { return Ok(()) };
        match action {
            Action::Tab => live.next_panel(),
            Action::Move(rows) => live.move_by(rows),
            Action::Step => live.scrub(1),
            Action::StepBack => live.scrub(-1),
            Action::Leap(twentieths) => live.leap(twentieths),
            Action::First => live.leap(-21),
            Action::Last => live.past = None,
            Action::Back if !live.filter.text.is_empty() => live.filter = Filter::default(),
            Action::Back => live.past = None,
            Action::Filter => self.prompt = Some(Prompt::new(Purpose::Filter, &live.filter.text)),
            Action::SendInput => self.prompt = Some(Prompt::new(Purpose::ProgramInput, "")),
            Action::Pick(0, row) => {
                live.focus_on(Focus::Processes);
                live.choose(row);
            }
            Action::Pick(1, row) => {
                live.finding = row;
                live.focus_on(Focus::Findings);
                return self.in_live(Action::Enter);
            }
            Action::Pick(_, index) => {
                live.seek(index as u64, None);
                live.focus_on(Focus::Timeline);
            }
            Action::Enter if live.focus == Focus::Findings && !live.findings.is_empty() => {
                let finding = live.findings[live.finding.min(live.findings.len() - 1)].clone();
                let lead = finding.calls().position(|(role, _)| role != CallRole::Made).unwrap_or(0);
                self.overlay = Some(Overlay::Finding(Box::new(finding), lead));
                return self.in_overlay(Action::Move(0));
            }
            Action::Enter => {
                let mut drill = Drill::new(live.process().context("no process has been seen yet")?.pid);
                if live.focus == Focus::Timeline
                    && let Some(past) = &live.past
                {
                    let (at, history) = (past.events.saturating_sub(1), &live.analysis.history);
                    if let Some((_, event)) = history.events_from(at).next()
                        && let Some(mark) = history.world_after(at).mark(&event)
                    {
                        drill.path.push((crate::ui::drill::Node::Site(mark), 0));
                    }
                }
                self.overlay = Some(Overlay::Drill(drill));
            }
            Action::Extract => {
                let finding = live.findings.get(live.finding).context("there is no finding to turn into a script")?;
                self.toast = Some(("Looking for the smallest script that shows it…".to_owned(), STRONG));
                if !std::mem::replace(&mut self.extracting, true) {
                    let (past, finding, sender) = (live.analysis.history.past(), finding.clone(), self.sender.clone());
                    std::thread::spawn(move || sender.send(Message::Extracted(script_for(&past, &finding))).is_ok());
                }
            }
            _ => {}
        }
        Ok(())
    }
}
