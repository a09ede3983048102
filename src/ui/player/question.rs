//! "Predict, then see": the choices for a question. The answer is the backend's, never the script's.

use super::Player;
use crate::event::Code;
use crate::lab::top_first;
use crate::script::{Action, ContextName, Item, Question};

const RESULTS: [Code; 8] = [
    Code::SUCCESS,
    Code::INVALID_CONTEXT,
    Code::CONTEXT_IS_DESTROYED,
    Code::INVALID_VALUE,
    Code::INVALID_HANDLE,
    Code::NOT_INITIALIZED,
    Code::DEINITIALIZED,
    Code::ILLEGAL_ADDRESS,
];

impl Player {
    /// The question before the next step, with its choices.
    pub fn question(&self) -> Option<(String, Vec<String>)> {
        let (_, step) = self.step(self.cursor)?;
        let question = self
            .lines(self.cursor)
            .iter()
            .find_map(|line| if let Item::Ask(question) = &line.item { Some(question) } else { None })?;
        let Question::Stack(thread) = question else {
            return Some((
                format!("What will `{}` return?", step.text()),
                RESULTS.iter().map(Code::to_string).collect(),
            ));
        };
        let running = self.world.processes.values().filter(|process| process.ending.is_none());
        let found = running
            .flat_map(|process| process.threads.values().map(move |each| (process, each)))
            .find(|(_, each)| each.name.as_ref() == Some(thread));
        let now: Vec<String> = found
            .into_iter()
            .flat_map(|(process, each)| each.stack.iter().map(|entry| crate::lab::script_name(process, entry.handle)))
            .collect();
        let incoming = match &step.action {
            Action::Push(context) | Action::Set(context) => context.to_string(),
            Action::Create { name, .. } => name.to_string(),
            action => ContextName::Primary(action.device().unwrap_or(0)).to_string(),
        };
        let below = &now[..now.len().saturating_sub(1)];
        let devices = if self.script.devices > 1 { self.script.devices } else { 0 };
        let others = (0..devices).map(|device| ContextName::Primary(device).to_string());
        let replaced = others.chain([incoming.clone()]).map(|top| [below, &[top]].concat());
        let stacks = [now.clone(), [&now[..], &[incoming]].concat(), below.to_vec()].into_iter().chain(replaced);
        let mut choices: Vec<String> = stacks.map(|stack| top_first(&stack)).collect();
        choices.sort();
        choices.dedup();
        Some((format!("What will {thread}'s stack be after `{}`?", step.text()), choices))
    }

    pub fn answer(&mut self, choice: usize) {
        if let Some(guess) = self.question().and_then(|(_, choices)| choices.into_iter().nth(choice)) {
            self.guesses.insert(self.cursor, guess);
            self.go_to(self.cursor + 1);
        }
    }
}
