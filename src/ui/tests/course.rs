//! The course as a newcomer meets it, at 80 by 24.

use super::*;
use crate::script::course::{self, Sort};
use crate::script::{Item, glossary};

/// The keys that solve each challenge.
const PLAYS: [(&str, &str); 17] = [
    ("first-context", "icreate mine\n"),
    ("borrow-the-thread", "↓↓↓c\x15push mine\n"),
    ("second-thread", "↓↓ipush shared\n↓ipool@worker: pop\n"),
    ("gentle-goodbye", "↓↓↓difree temp\nirelease\n"),
    ("last-one-out", "+++++"),
    ("itk-and-cupy", "↓↓ipop\n"),
    ("pytorch-starts-up", "++"),
    ("every-request", "↓↓d↓d↓d"),
    ("fit-the-card", "↓d↓↓icudaFree old\n"),
    ("hand-it-over", "↓↓↓↓↓isync\n↓isync\n"),
    ("bad-moment", "↓↓↓↓+"),
    ("join-the-capture", "↓↓↓↓↓↓irecord e on s\niwait e on side\n↓irecord e on side\niwait e on s\n"),
    ("cupy-scope", "↓↓↓c\x15enter 0\n"),
    ("libtorch-exits", "+"),
    ("mxnet-exits", "iinit\n"),
    ("perfect-crime", "↓↓↓---↓++"),
    ("perfect-guest", "↓diacquire\nidecoder@av: push primary\n↓↓↓didecoder@av: pop\nirelease\n"),
];

fn words(text: &str) -> String {
    text.replace(['│', '┃'], "").split_whitespace().collect()
}

#[test]
fn every_challenge_can_be_solved_with_its_goals_in_sight() {
    assert!(course::all(Sort::Challenge).map(|unit| unit.name).eq(PLAYS.map(|(name, _)| name)));
    for (name, keys) in PLAYS {
        let mut driver = Driver::lesson(name);
        let start = course::find(name).unwrap().start();
        let task = start.lines().find_map(|line| line.strip_prefix("say ")).unwrap();
        assert!(
            words(&driver.text(80, 24)).contains(&words(task)) && !driver.text(80, 24).contains("Solved"),
            "{name}"
        );
        driver = driver.keys(keys);
        let text = driver.text(80, 24);
        let mut goals = start.lines().filter_map(|line| line.strip_prefix("goal "));
        assert!(text.contains("Solved") && goals.all(|goal| text.contains(&format!("[✓] {goal}"))), "{name}\n{text}");
        assert!(driver.app.progress.done.contains(name));
        assert_eq!(driver.keys(&"u".repeat(9)).app.player.unwrap().script.text, start);
    }
}

#[test]
fn an_edit_against_the_rules_is_refused_with_the_reason() {
    for (name, keys, reason) in [
        ("gentle-goodbye", "d", "is locked"),
        ("gentle-goodbye", "itorch: acquire\n", "you write only for numba"),
        ("last-one-out", "↓↓+", "runs its own lines in order"),
        ("last-one-out", "ijax: acquire\n", "only the order"),
    ] {
        let driver = Driver::lesson(name).keys(keys);
        assert!(driver.app.toast.unwrap().0.contains(reason), "{name} {keys}");
        assert_eq!(driver.app.player.unwrap().script.text, course::find(name).unwrap().start());
    }
}

#[test]
fn every_trace_hides_its_findings_until_its_guilty_call_is_accused() {
    for unit in course::units().filter(|unit| matches!(unit.sort, Sort::Mystery(_))) {
        let mut driver = Driver::lesson(unit.name);
        let kind = driver.app.case().unwrap().fault.kind.name;
        for page in ["1", "2", "3", "6", "4"] {
            driver = driver.keys(page);
            assert!(!driver.text(200, 55).contains(kind), "{} on page {page}", unit.name);
        }
        driver = driver.keys("a");
        assert!(!driver.app.case().unwrap().is_solved());
        driver = driver.keys(&"↑a".repeat(40));
        assert!(driver.app.progress.done.contains(unit.name) && driver.text(80, 24).contains(kind), "{}", unit.name);
    }
}

#[test]
fn every_lesson_ends_with_its_two_runs_and_its_sentence() {
    for lesson in course::all(Sort::Lesson) {
        let mut driver = Driver::lesson(lesson.name).keys("⇥ ");
        let text = driver.text(80, 24);
        let sentence = driver.app.script().unwrap().remember.clone().unwrap();
        assert!(words(&text).contains(&words(&sentence)) && text.contains("│ Fixed") && text.contains(" ▶ "), "{text}");
        assert!(driver.app.progress.done.contains(lesson.name));
    }
}

#[test]
fn each_word_is_explained_before_the_course_uses_it() {
    let mut unexplained: Vec<&str> = glossary::WORDS.iter().map(|word| word.name).collect();
    for unit in course::units() {
        let script = script::parse(unit.name, &unit.solution()).unwrap();
        let mut texts = Vec::new();
        for line in &script.lines {
            let text = match &line.item {
                Item::Word(word) => {
                    unexplained.retain(|name| *name != word.name);
                    word.meaning.to_owned()
                }
                Item::Say(text) | Item::Goal(text) => text.clone(),
                Item::Step(step) => step.text(),
                _ => continue,
            };
            texts.push((text, unexplained.clone()));
        }
        texts.extend(
            script.exercise.hints.iter().chain(&script.remember).map(|text| (text.clone(), unexplained.clone())),
        );
        for (text, unexplained) in texts {
            let lower = text.to_lowercase();
            let early = lower
                .split(|c: char| !c.is_alphabetic())
                .find(|used| unexplained.contains(&used.strip_suffix('s').unwrap_or(used)));
            assert_eq!(early, None, "{}: {text}", unit.name);
        }
    }
    assert!(unexplained.is_empty(), "{unexplained:?}");
}

#[test]
fn a_teachers_question_is_asked_and_answered() {
    let script = script::parse("quiz", "question Is it current? | yes | *no\napp: acquire").unwrap();
    let mut driver = Driver::open(Opening::Script(script, None));
    assert!(driver.text(80, 24).contains("1 yes  2 no"));
    assert!(driver.keys("1").text(80, 24).contains("You said \"yes\". It is \"no\"."));
}
