//! What actions do to an overlay. One that means nothing there closes it.

use super::{App, Overlay};
use crate::ui::action::Action;
use crate::ui::drill::Drill;
use anyhow::Result;

impl App {
    /// Says whether it stays open.
    fn in_drill(&self, drill: &mut Drill, action: Action) -> bool {
        let Some(process) = self.process(drill.pid) else { return false };
        match action {
            Action::Move(rows) => drill.move_by(process, rows),
            Action::Enter | Action::Step => drill.descend(process),
            Action::Descend(row) => {
                drill.move_by(process, isize::MIN);
                drill.move_by(process, row as isize);
                drill.descend(process);
            }
            Action::Back | Action::StepBack if drill.path.len() > 1 => drop(drill.path.pop()),
            _ => return false,
        }
        true
    }

    pub(super) fn in_overlay(&mut self, action: Action) -> Result<()> {
        let Some(mut overlay) = self.overlay.take() else { return Ok(()) };
        match (&mut overlay, action) {
            (Overlay::Drill(drill), action) => {
                if !self.in_drill(drill, action) {
                    return Ok(());
                }
            }
            (Overlay::ConfirmBench(device), Action::Confirm) => {
                self.start_bench(device.clone());
                return Ok(());
            }
            (Overlay::Finding(finding, _), Action::Extract) => {
                self.extract((**finding).clone());
                return Ok(());
            }
            (Overlay::Finding(finding, chosen), Action::Move(rows)) => {
                *chosen = chosen.saturating_add_signed(rows).min(finding.calls().count().saturating_sub(1));
                if let Some(program) = &mut self.program
                    && let Some((_, call)) = finding.calls().nth(*chosen)
                {
                    program.seek(call.index);
                }
            }
            (
                Overlay::Help(scroll)
                | Overlay::Gpus(scroll)
                | Overlay::Explanation(scroll)
                | Overlay::Hints(scroll)
                | Overlay::Recap(scroll),
                Action::Move(rows),
            ) => {
                let last = self.drawn.last_scroll;
                *scroll = last.min(*scroll).saturating_add_signed(rows).min(last);
            }
            _ => return Ok(()),
        }
        self.overlay = Some(overlay);
        Ok(())
    }
}
