//! What the last step did and why, and what the script says or asks next.

use super::{Canvas, Lines, findings, wrap};
use crate::diagnose::Level;
use crate::lab::StepResult;
use crate::script::lessons;
use crate::text;
use crate::ui::keys::Action;
use crate::ui::player::{Played, Player};
use crate::ui::theme::{BAD, FAINT, GOOD, STRONG, WARN, faint, level_style, plain, styled};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

/// Collects labelled paragraphs.
struct Story {
    lines: Lines,
    width: u16,
}

impl Story {
    fn add(&mut self, label: &str, text: &str, style: Style) {
        if !text.is_empty() {
            self.lines.extend(wrap(faint(format!("{label:7}")), text, style, self.width));
        }
    }

    fn step(&mut self, player: &Player, step: &StepResult, whole: bool) {
        // Starting CUDA comes with whichever step is first, and would only confuse there.
        let calls = step.calls.iter().filter(|call| whole || step.calls.len() == 1 || &*call.name != "cuInit");
        let mut calls: Vec<String> = calls.map(|call| call.describe()).collect();
        calls.dedup();
        let mut calls = if whole {
            calls.join(", ")
        } else {
            text::shorten(&calls.join(", "), usize::from(self.width).saturating_sub(7)).into_owned()
        };
        if calls.is_empty() {
            calls.push_str("no call");
        }
        self.add("Driver", &calls, if step.result.is_ok() { Style::new() } else { BAD });
        let python = player
            .step(player.cursor - 1)
            .map_or_else(String::new, |(_, step)| format!("for example {}", step.action.python()));
        self.add("Python", &python, FAINT);
        self.add("Why", &step.why, Style::new());
        match &step.memory {
            Some(Ok(change)) if change.bytes != 0 || whole => self.add("Memory", &change.describe(), STRONG),
            Some(Err(reason)) if whole => self.add("Memory", &format!("unknown: {reason}"), FAINT),
            _ => {}
        }
        self.add("Bench", &step.measurement.map_or_else(String::new, |measurement| measurement.describe()), STRONG);
        step.disagreements
            .iter()
            .for_each(|disagreement| self.add("Clash", &format!("The driver wins: {disagreement}."), WARN));
    }

    fn last(&mut self, player: &Player, last: &Played, whole: bool) {
        if let Some((guess, answer)) = player.guesses.get(&(player.cursor - 1)).zip(last.ran.answer.as_ref()) {
            let (verdict, style) = if guess == answer {
                (format!("Right: {answer}."), GOOD)
            } else {
                (format!("You said {guess}. It is {answer}."), WARN)
            };
            self.add("Answer", &verdict, style);
        }
        last.ran.step.iter().for_each(|step| self.step(player, step, whole));
        for check in last.ran.checks.iter().filter(|check| !check.held && (player.before.is_empty() || whole)) {
            self.add(
                "Expect",
                &format!("{}: expected {}, actual {}", check.subject, check.expected, check.actual),
                WARN,
            );
        }
        let earlier = player.cursor.checked_sub(2).map_or(&[][..], |beat| &player.played[beat].ran.findings);
        let is_new = |found: &&crate::diagnose::Finding| {
            !earlier.iter().any(|old| old.kind == found.kind && old.level == found.level)
        };
        if whole {
            self.lines.extend(
                last.ran
                    .findings
                    .iter()
                    .flat_map(|found| [Line::default()].into_iter().chain(findings::detail(found, None, self.width))),
            );
        } else if let Some(found) = last.ran.findings.iter().filter(|found| found.level > Level::Note).find(is_new) {
            self.add(found.level.word(), &format!("{} (enter for details)", found.kind.name), level_style(found.level));
        }
    }

    /// The two outcomes of a "what if", as far as the script has run.
    fn comparison(&mut self, player: &Player) {
        let differences: Vec<String> = (0..player.cursor)
            .filter_map(|beat| {
                let ((line, step), now) = (player.step(beat)?, player.played[beat].ran.step.as_ref()?.result);
                player
                    .before
                    .get(&line.number)
                    .filter(|was| **was != now)
                    .map(|was| format!("`{}` gives {now}, and gave {was}", step.text()))
            })
            .collect();
        let worst = player.last().and_then(|last| last.ran.findings.iter().find(|found| found.level > Level::Note));
        let outcome = worst.map_or_else(
            || "No fault stands".to_owned(),
            |found| format!("Finding: {} {}", found.level.word(), found.kind.name),
        );
        let results = if differences.is_empty() {
            "Every result is as before".to_owned()
        } else {
            text::shorten(&differences.join("; "), 300).into_owned()
        };
        self.add("Now", &format!("{results}. {outcome}. Press u to undo your changes."), WARN);
    }

    fn question(&mut self, question: &str, choices: &[String]) {
        self.add("Guess", &format!("{question} Press a number, or space to see."), WARN);
        // No-break spaces keep each choice on one line.
        let choices: Vec<_> =
            (1..).zip(choices).map(|(number, choice)| format!("{number} {choice}").replace(' ', "\u{a0}")).collect();
        let lines = wrap(plain("  "), &choices.join("   "), Style::new(), self.width);
        self.lines.extend(lines.into_iter().map(|line| Line::from(plain(line.to_string().replace('\u{a0}', " ")))));
    }
}

/// What has been, and what is next. `whole` leaves nothing out.
pub fn lines(player: &Player, width: u16, whole: bool) -> (Lines, Lines) {
    let (mut past, mut next) = (Story { lines: Vec::new(), width }, Story { lines: Vec::new(), width });
    player.last().into_iter().for_each(|last| past.last(player, last, whole));
    if !player.before.is_empty() && !player.is_busy() {
        next.comparison(player);
    }
    match player.stopped.as_ref().filter(|_| player.cursor == player.played.len()) {
        Some(reason) => next.add(
            "Stop",
            &format!("{}. Press r to restart, or ← and s to skip the step.", reason.trim_end_matches([' ', '.'])),
            BAD,
        ),
        None => player.narration().filter(|_| player.before.is_empty() || whole).for_each(|text| {
            next.lines.extend(wrap(faint(if player.is_finished() { "" } else { "Next   " }), text, STRONG, width))
        }),
    }
    if let Some((question, choices)) = player.question() {
        next.question(&question, &choices);
    }
    if player.is_finished() && lessons::find(&player.script.name).is_some() {
        let onwards = if lessons::after(&player.script.name).is_some() { "n: next lesson. " } else { "" };
        next.lines.push(Line::from(styled(
            format!("The end. {onwards}What if? ← to a step, then s skip, c change, i insert."),
            GOOD,
        )));
    }
    (past.lines, next.lines)
}

/// What is next always has room. What has been gives way, and can be read whole with Enter.
pub fn draw(canvas: &mut Canvas<'_>, area: Rect, (mut past, next): (Lines, Lines)) {
    let room = usize::from(area.height).saturating_sub(next.len() + 1);
    let inside = canvas.title(area, if past.len() > room { "Why (enter for all of it)" } else { "Why" }, false);
    if past.len() > room {
        past.retain(|line| !line.spans.first().is_some_and(|label| label.content.starts_with("Python")));
    }
    let gap = (past.len() < room && !past.is_empty()).then(Line::default);
    canvas.lines(inside, past.into_iter().take(room).chain(gap).chain(next));
    canvas.hits.push((area, Action::Enter));
}
