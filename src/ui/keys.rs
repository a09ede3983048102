//! From keys and clicks to actions, and the hints that tell of them.

use super::app::{App, Overlay, Page};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Redraw,
    Quit,
    /// Ctrl-C.
    Interrupt,
    Help,
    Back,
    Enter,
    Tab,
    /// Up or down a list, or back and forth in time.
    Move(isize),
    Step,
    StepBack,
    First,
    Last,
    /// A click on a row of the list with this number.
    Pick(usize, usize),
    Answer(usize),
    AutoPlay,
    Restart,
    Lessons,
    NextLesson,
    Gpus,
    Command,
    Insert,
    Skip,
    Undo,
    Change,
    Bench,
    Save,
    Filter,
    /// Back or forth by this many twentieths of the history.
    Leap(isize),
    Extract,
    SendInput,
    Terminate,
    Type(KeyEvent),
    Paste(String),
}

/// A key as it is shown, what it does, and whether the footer has room for it.
pub struct Hint(pub &'static str, pub &'static str, pub Action, pub bool);

pub fn hints(page: Page) -> Vec<Hint> {
    let mut hints = match page {
        Page::Home => vec![
            Hint("enter", "open", Action::Enter, true),
            Hint("↑↓", "choose", Action::Move(1), true),
            Hint("tab", "lessons or processes", Action::Tab, true),
            Hint(":", "sandbox", Action::Command, true),
            Hint("g", "all GPUs", Action::Gpus, false),
        ],
        Page::Player => vec![
            Hint("space", "step", Action::Step, true),
            Hint("←", "back", Action::StepBack, true),
            Hint("r", "restart", Action::Restart, true),
            Hint(":", "command", Action::Command, true),
            Hint("b", "bench", Action::Bench, true),
            Hint("l", "lessons", Action::Lessons, true),
            Hint("n", "next lesson", Action::NextLesson, false),
            Hint("p", "play or pause", Action::AutoPlay, false),
            Hint("home end", "first or last step", Action::Last, false),
            Hint("1-8", "answer the question, and step", Action::Redraw, false),
            Hint("enter", "the whole explanation, and the findings", Action::Enter, false),
            Hint("i", "what if: insert an action before ▶", Action::Insert, false),
            Hint("s", "what if: skip the action at ▶", Action::Skip, false),
            Hint("c", "what if: change the action at ▶", Action::Change, false),
            Hint("u", "undo your changes to the script", Action::Undo, false),
            Hint("w", "save the script", Action::Save, false),
            Hint("tab", "look into threads, contexts and resources", Action::Tab, false),
            Hint("g", "all GPUs", Action::Gpus, false),
        ],
        Page::Live => vec![
            Hint("tab", "panel", Action::Tab, true),
            Hint("enter", "open", Action::Enter, true),
            Hint("space", "step", Action::Step, true),
            Hint("←", "back", Action::StepBack, true),
            Hint("end", "now", Action::Last, true),
            Hint("/", "find", Action::Filter, true),
            Hint("↑↓", "choose, or move through the timeline", Action::Move(1), false),
            Hint("space ←", "pause, and move by one event while recording goes on", Action::Step, false),
            Hint("[ ] home", "leap through time, or to its start", Action::First, false),
            Hint("x", "turn the chosen finding into a script, with its fix", Action::Extract, false),
            Hint("i", "send a line to the program's input", Action::SendInput, false),
            Hint("g", "all GPUs", Action::Gpus, false),
        ],
    };
    hints.extend([
        Hint("esc", "close, or go back", Action::Back, false),
        Hint("?", "help", Action::Help, true),
        Hint("q", "quit", Action::Quit, true),
    ]);
    hints
}

fn key_action(app: &App, key: KeyEvent) -> Option<Action> {
    let control = key.modifiers.contains(KeyModifiers::CONTROL);
    Some(match (key.code, app.page()) {
        (KeyCode::Char('c'), _) if control => Action::Interrupt,
        (KeyCode::Esc, _) => Action::Back,
        _ if app.prompt.is_some() => Action::Type(key),
        _ if control => return None,
        (KeyCode::Char('t'), _) if matches!(app.overlay, Some(Overlay::ConfirmQuit)) => Action::Terminate,
        (KeyCode::Char('y'), _) if matches!(app.overlay, Some(Overlay::ConfirmQuit)) => Action::Quit,
        (KeyCode::Char('q'), _) => Action::Quit,
        (KeyCode::Char('?') | KeyCode::F(1), _) => Action::Help,
        (KeyCode::Char('g'), _) => Action::Gpus,
        (KeyCode::Enter, _) | (KeyCode::Char(' '), Page::Home) => Action::Enter,
        (KeyCode::Tab | KeyCode::BackTab, _) => Action::Tab,
        (KeyCode::Up | KeyCode::Char('k'), _) => Action::Move(-1),
        (KeyCode::Down | KeyCode::Char('j'), _) => Action::Move(1),
        (KeyCode::PageUp, _) => Action::Move(-10),
        (KeyCode::PageDown, _) => Action::Move(10),
        (KeyCode::Char(' ') | KeyCode::Right, _) => Action::Step,
        (KeyCode::Left | KeyCode::Backspace, _) => Action::StepBack,
        (KeyCode::Home, _) => Action::First,
        (KeyCode::End, _) => Action::Last,
        (KeyCode::Char(':'), Page::Home | Page::Player) => Action::Command,
        (KeyCode::Char(letter), Page::Player) => match letter {
            '1'..='9' => Action::Answer(letter as usize - '1' as usize),
            'p' => Action::AutoPlay,
            'r' => Action::Restart,
            'l' => Action::Lessons,
            'n' => Action::NextLesson,
            'i' => Action::Insert,
            's' => Action::Skip,
            'c' => Action::Change,
            'u' => Action::Undo,
            'b' => Action::Bench,
            'w' => Action::Save,
            _ => return None,
        },
        (KeyCode::Char(letter), Page::Live) => match letter {
            '/' => Action::Filter,
            '[' => Action::Leap(-1),
            ']' => Action::Leap(1),
            'x' => Action::Extract,
            'i' => Action::SendInput,
            _ => return None,
        },
        _ => return None,
    })
}

pub fn action(app: &App, input: &Event) -> Option<Action> {
    match input {
        Event::Key(key) if key.kind != KeyEventKind::Release => key_action(app, *key),
        Event::Paste(text) => Some(Action::Paste(text.clone())),
        Event::Resize(..) => Some(Action::Redraw),
        Event::Mouse(mouse) if app.prompt.is_none() => match mouse.kind {
            MouseEventKind::ScrollUp => Some(Action::Move(-1)),
            MouseEventKind::ScrollDown => Some(Action::Move(1)),
            MouseEventKind::Down(MouseButton::Left) => app
                .hits
                .iter()
                .rfind(|(area, _)| area.contains((mouse.column, mouse.row).into()))
                .map(|(_, action)| action.clone()),
            _ => None,
        },
        _ => None,
    }
}
