//! The two streams of a race on the screen.

use super::pools::replay;
use super::*;
use crate::report::races::tests::racing_program;

#[test]
fn a_programs_race_opens_on_its_two_streams() {
    let mut driver = replay(&racing_program());
    insta::assert_snapshot!("program", format!("{}\n{}", driver.text(80, 24), driver.text(120, 40)));
}

#[test]
fn the_lesson_draws_the_race_and_then_the_event_that_mends_it() {
    let mut racing = Driver::lesson("stream-race").keys("     ");
    let race = racing.text(80, 24);
    let mended = racing.keys("⇥←").text(120, 40);
    insta::assert_snapshot!("lesson", format!("{race}\n{mended}"));
}

#[test]
fn checked_work_adds_no_rows_to_the_timeline() {
    let events = racing_program();
    let mut record = Record::new(1 << 30);
    for event in &events {
        record.push(event);
    }
    let rows = record.timeline.rows.len();
    for event in events.iter().filter(|event| matches!(event.what, What::Order(_))).cycle().take(1000) {
        record.push(event);
    }
    assert_eq!(record.timeline.rows.len(), rows);
}
