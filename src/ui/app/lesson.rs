//! What actions do to a script.

use super::{App, Overlay};
use crate::ui::navigation::Page;

use crate::ui::action::Action;
use crate::ui::drill::Drill;
use crate::ui::prompt::{Prompt, Purpose};
use crate::ui::theme::STRONG;
use anyhow::{Context, Result};

impl App {
    pub(super) fn in_lesson(&mut self, action: Action) -> Result<()> {
        let Some(player) = &mut self.player else { return Ok(()) };
        match action {
            Action::Step if player.runs_to_compare().is_some() => self.overlay = Some(Overlay::Recap(0)),
            Action::Step => player.go_by(1),
            Action::StepBack => player.go_by(-1),
            Action::Move(steps) => player.go_by(steps),
            Action::First => player.go_to(0),
            Action::Last => player.go_to(usize::MAX),
            Action::Pick(_, beat) => player.go_to(beat + 1),
            Action::Answer(choice) => player.answer(choice),
            Action::AutoPlay => player.toggle_auto_play(),
            Action::Restart => player.restart(),
            Action::Command => self.prompt = Some(Prompt::new(Purpose::Command, "")),
            Action::Insert => {
                let owner = player.attempt.as_ref().and_then(|attempt| attempt.challenge.script.exercise.yours.first());
                self.toast = owner.map(|owner| (format!("You write for {owner}."), STRONG));
                self.prompt = Some(Prompt::new(Purpose::Insert, ""));
            }
            Action::Change => {
                let (_, step) = player.step_to_change()?;
                self.prompt = Some(Prompt::new(Purpose::Change, &step.text()));
            }
            Action::Shift(by) => player.move_line(by)?,
            Action::Undo => player.undo(),
            Action::Skip => player.change(None)?,
            Action::Bench => player.toggle_bench()?,
            Action::Save => self.prompt = Some(Prompt::new(Purpose::Save, &player.name_to_save_as())),
            Action::Enter => self.overlay = Some(Overlay::Explanation(0)),
            Action::Drill => {
                let pid = player.running().first().context("nothing has run yet: press space")?.pid;
                self.overlay = Some(Overlay::Drill(Drill::new(pid)));
            }
            Action::Back | Action::Lessons if self.program.is_some() => {
                self.close_script();
                self.show(Page::Overview);
            }
            Action::Back | Action::Lessons => self.show(Page::Home),
            _ => {}
        }
        Ok(())
    }
}
