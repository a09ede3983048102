//! Playing and changing scripts.

use super::*;
use crate::script::course;

#[test]
fn every_lesson_shows_all_that_it_says_at_80_by_24() {
    let words = |text: &str| text.replace('│', "").split_whitespace().collect::<String>();
    for lesson in course::all(course::Sort::Lesson) {
        let mut driver = Driver::lesson(lesson.name);
        let mut seen = String::new();
        for _ in 0..=driver.app.player.as_ref().unwrap().beats.len() {
            seen += &words(&driver.text(80, 24));
            driver = driver.keys(" ");
        }
        for said in lesson.start().lines().filter_map(|line| line.strip_prefix("say ")) {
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
    let taken = folder.path().join("taken.ctx");
    let free = folder.path().join("free.ctx");
    std::fs::write(&taken, "mine").unwrap();
    let mut driver = Driver::open(Opening::Home).keys(":acquire\n↑\n\x1b");
    let player = driver.app.player.as_mut().unwrap();
    assert!(player.save(&taken).is_err() && std::fs::read_to_string(&taken).unwrap() == "mine");
    player.save(&free).unwrap();
    assert_eq!(script::load(&free).unwrap().steps().map(|step| step.text()).collect::<Vec<_>>(), ["app: acquire"; 2]);

    std::fs::write(&free, "other: create fresh").unwrap();
    std::fs::File::open(&free).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    driver.app.tick();
    let mut driver = driver.keys("");
    assert!(driver.text(80, 24).contains("● fresh made by other"));

    // What was typed since the last save outlives a reload.
    driver = driver.keys(":create typed\n\x1b");
    std::fs::write(&free, "other: acquire").unwrap();
    driver.app.tick();
    assert!(driver.keys("u").app.unsaved_scripts().contains("other: create typed"));
}

#[test]
fn a_sandbox_that_is_left_for_a_lesson_is_not_lost() {
    let words = Driver::open(Opening::Home).keys(":torch: acquire\n\x1bl↑\n s").app.unsaved_scripts();
    assert!(words.matches("was not saved").count() == 1 && words.ends_with("torch: acquire\n"), "{words}");
}

#[test]
fn the_harmful_step_is_marked_and_its_line_lasts_until_the_next_process() {
    let line = "numba ──reset──▶ primary#1 ──lost──▶ torch (weights 512 MiB)";
    let mut driver = Driver::lesson("primary-basics").keys("     ");
    for is_shown in [true, true, true, false] {
        driver = driver.keys(" ");
        let text = driver.text(80, 24);
        assert!(text.contains("! numba: reset") && text.contains(line) == is_shown, "{text}");
    }
}

#[test]
fn a_step_is_marked_once_a_later_failure_shows_its_harm() {
    let mut driver = Driver::open(Opening::Home).keys(":a: create c\nload k\nb: cudaSetDevice 0\n");
    assert!(driver.text(80, 24).contains("✓ b: cudaSetDevice 0"));
    assert!(driver.keys("a: launch k\n").text(80, 24).contains("! b: cudaSetDevice 0"));
}

#[test]
fn the_model_shows_recorded_timings_and_says_so() {
    let text = Driver::lesson("contexts-take-turns").keys("      ").text(80, 24);
    assert!(text.contains("recorded on an H200") && text.contains("218× slower"), "{text}");
    let text = Driver::lesson("contexts-take-turns").keys(&" ".repeat(12)).text(120, 40);
    assert!(text.contains("no slower than alone") && !text.contains("──▶"), "{text}");
}

#[test]
fn the_line_stays_open_so_that_the_next_action_is_not_taken_for_keys() {
    let driver = Driver::open(Opening::Home).keys(":torch: acquire\nnumba: release\n:numba: acquire\n");
    let steps: Vec<_> = driver.app.player.unwrap().script.steps().map(|step| step.text()).collect();
    assert_eq!(steps, ["torch: acquire", "numba: release", "numba: acquire"]);
}

#[test]
fn a_what_if_keeps_what_was_said_before_the_change() {
    let saved = Driver::lesson("primary-basics").keys("     s⇥").app.player.unwrap().text();
    assert!(saved.contains("\nsay Acquiring does not") && saved.contains("\n# say Again, in a new"), "{saved}");
}
