//! The screen, driven by keys and compared with snapshots.

use super::app::App;
use super::live::Controls;
use super::theme::Theme;
use super::{Message, Opening, keys, view};
use crate::event::{Event, GpuMemory, GpuProcess, GpuSample, Pid, What};
use crate::lab::Lab;
use crate::script;
use crossterm::event::{Event as Input, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

const FULL: Theme = Theme { colour: true, unicode: true };

struct Driver {
    app: App,
    inbox: Receiver<Message>,
}

fn sample(used: u64) -> GpuSample {
    let memory =
        Ok(GpuMemory { used: used << 20, reserved: Some(616 << 20), free: (80_000 - used) << 20, total: 80 << 30 });
    let processes = Ok(vec![GpuProcess { pid: Pid(1), bytes: Ok(used << 20) }]);
    GpuSample {
        index: 0,
        name: "Test GPU".into(),
        uuid: Ok("GPU-0".into()),
        memory,
        utilisation: Err("not supported here".into()),
        processes,
    }
}

impl Driver {
    fn open(opening: Opening) -> Driver {
        let (sender, inbox) = mpsc::sync_channel(16);
        let mut driver = Driver { app: App::new(Lab::model(), opening, sender), inbox };
        for used in [0, 518, 1030] {
            driver.app.receive(Message::Gpu(Ok(sample(used))));
        }
        driver.keys("")
    }

    fn lesson(name: &str) -> Driver {
        Driver::open(Opening::Script(script::load(Path::new(name)).unwrap(), None))
    }

    /// A script's events, as if a program were making them.
    fn watching(text: &str) -> Driver {
        let script = script::parse("app.py", text).unwrap();
        let mut runner = Lab::model().open(&script).unwrap();
        let mut driver = Driver::open(Opening::Live(Controls { pid: Pid(1), input: None, started: true }));
        driver.app.receive(Message::Events(vec![Event::about(Pid(0), 0, What::Gpu(Box::new(sample(1030))))]));
        for line in &script.lines {
            runner.run(line).unwrap();
            driver.app.receive(Message::Events(runner.events().to_vec()));
        }
        driver.app.receive(Message::Output(b"\x1b[31mloss 0.5\x1b[0m\n10%\r90%\n\x1b]0;title\x07".to_vec()));
        driver.app.tick();
        driver
    }

    fn input(&mut self, input: &Input) {
        if let Some(action) = keys::action(&self.app, input) {
            self.app.update(action);
        }
        while self.app.extracting
            || self.app.player.as_ref().is_some_and(|player| player.is_busy() || player.runs_on.is_none())
        {
            self.app.receive(self.inbox.recv().unwrap());
        }
    }

    fn keys(mut self, keys: &str) -> Driver {
        self.input(&Input::FocusGained);
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '←' => KeyCode::Left,
                '↑' => KeyCode::Up,
                '↓' => KeyCode::Down,
                '⇥' => KeyCode::End,
                '\x1b' => KeyCode::Esc,
                key => KeyCode::Char(key),
            };
            self.input(&Input::Key(code.into()));
        }
        self
    }

    fn buffer(&mut self, width: u16, height: u16, theme: Theme) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        self.app.refresh();
        self.app.hits = view::draw(&mut buffer, &self.app, theme);
        buffer
    }

    fn text(&mut self, width: u16, height: u16) -> String {
        let buffer = self.buffer(width, height, FULL);
        buffer
            .content
            .chunks(width.into())
            .map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n")
            .collect()
    }
}

const BROKEN: &str = "torch: cudaMalloc weights 512MiB\ncupy@worker: cudaMalloc x 1MiB\nnumba: acquire\nnumba: reset\ncupy@worker: touch x";

fn scenes() -> Vec<(&'static str, Driver)> {
    vec![
        ("home", Driver::open(Opening::Home)),
        ("hurt", Driver::lesson("primary-basics").keys("      ")),
        ("question", Driver::lesson("the-stack").keys("      ")),
        ("answer", Driver::lesson("the-stack").keys("      1")),
        ("benchmarks", Driver::lesson("contexts-take-turns").keys("     ")),
        ("what_if", Driver::lesson("primary-basics").keys("     s")),
        ("prompt", Driver::open(Opening::Home).keys(":torch: cudaM\tx 1GiB\n:numba: re")),
        ("explanation", Driver::lesson("over-release").keys("   \n")),
        ("help", Driver::lesson("threads").keys("?")),
        ("gpus", Driver::open(Opening::Home).keys("g")),
        ("live", Driver::watching(BROKEN)),
        ("finding", Driver::watching(BROKEN).keys("\n")),
        ("timeline", Driver::watching(BROKEN).keys("/numba\n←←")),
        ("output", Driver::watching(BROKEN).keys("\t\t")),
        ("drill", Driver::watching(BROKEN).keys("\t\t\t\n\n\n\n")),
        ("quit", Driver::watching(BROKEN).keys("q")),
        ("extracted", Driver::watching(BROKEN).keys("x⇥")),
    ]
}

#[test]
fn each_panel_at_80_by_24_and_wide() {
    for (name, mut driver) in scenes() {
        insta::assert_snapshot!(name, format!("{}\n{}", driver.text(80, 24), driver.text(140, 40)));
    }
}

#[test]
fn no_size_panics() {
    let sizes = || (1..=12).chain([20, 79, 130, 300]);
    for (_, mut driver) in scenes() {
        for (width, height) in sizes().flat_map(|width| sizes().take(13).map(move |height| (width, height))) {
            assert_eq!(driver.text(width, height).lines().count(), usize::from(height));
        }
    }
}

#[test]
fn the_plain_theme_has_no_colour_and_only_ascii() {
    for (name, mut driver) in scenes() {
        let (full, plain) =
            (driver.buffer(140, 40, FULL), driver.buffer(140, 40, Theme { colour: false, unicode: false }));
        for (full, plain) in full.content.iter().zip(&plain.content) {
            assert!(plain.fg == Color::Reset && plain.symbol().is_ascii(), "{name}");
            assert_eq!(plain.symbol() == "?", full.symbol() == "?", "{name} has no fallback for {}", full.symbol());
        }
    }
}

#[test]
fn every_lesson_shows_all_that_it_says_at_80_by_24() {
    let words = |text: &str| text.split_whitespace().collect::<String>();
    for lesson in script::lessons::ALL {
        let mut driver = Driver::lesson(lesson.name);
        let mut seen = String::new();
        for _ in 0..=driver.app.player.as_ref().unwrap().beats.len() {
            seen += &words(&driver.text(80, 24));
            driver = driver.keys(" ");
        }
        for said in lesson.text.lines().filter_map(|line| line.strip_prefix("say ")) {
            assert!(seen.contains(&words(said)), "{}: {said}", lesson.name);
        }
    }
}

#[test]
fn stepping_back_and_undoing_show_the_same_screen_again() {
    let mut driver = Driver::lesson("primary-basics").keys("     ");
    let before = driver.text(80, 24);
    let mut driver = driver.keys("  ←←");
    assert_eq!(driver.text(80, 24), before);
    assert_eq!(driver.keys("su").text(80, 24), before);
}

#[test]
fn a_click_on_a_step_runs_up_to_it() {
    let mut driver = Driver::lesson("primary-basics");
    driver.text(80, 24);
    driver.input(&Input::Mouse(MouseEvent {
        kind: MouseEventKind::Down(MouseButton::Left),
        column: 5,
        row: 4,
        modifiers: KeyModifiers::NONE,
    }));
    assert_eq!(driver.app.player.unwrap().cursor, 3);
}

#[test]
fn the_sandbox_is_saved_without_overwriting_and_reloads() {
    let folder = tempfile::tempdir().unwrap();
    let (taken, free) = (folder.path().join("taken.ctx"), folder.path().join("free.ctx"));
    std::fs::write(&taken, "mine").unwrap();
    let mut driver = Driver::open(Opening::Home).keys(":acquire\n:↑\n");
    let player = driver.app.player.as_mut().unwrap();
    assert!(player.save(&taken).is_err() && std::fs::read_to_string(&taken).unwrap() == "mine");
    player.save(&free).unwrap();
    assert_eq!(script::load(&free).unwrap().steps().map(|step| step.text()).collect::<Vec<_>>(), ["app: acquire"; 2]);

    std::fs::write(&free, "other: create fresh").unwrap();
    std::fs::File::open(&free).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    driver.app.tick();
    assert!(driver.keys("").text(80, 24).contains("● fresh  made by other"));
}

#[test]
fn a_sandbox_that_is_left_for_a_lesson_is_not_lost() {
    let words = Driver::open(Opening::Home).keys(":torch: acquire\nl↑\n s").app.unsaved_scripts();
    assert!(words.matches("was not saved").count() == 1 && words.ends_with("torch: acquire\n"), "{words}");
}

#[test]
fn names_from_outside_stay_text_and_hundreds_of_threads_fold() {
    let threads: String = (0..300).map(|number| format!("a\x1b[2J@t{number}: cudaSetDevice 0\n")).collect();
    let text = Driver::watching(&threads).text(80, 24);
    assert!(!text.contains('\x1b') && text.contains("a\\u{1b}[2J"), "{text}");
    assert!(text.contains(" threads  ● primary#1"), "{text}");
}
