//! `export`: its programs run on the stand-in driver, with no ctxtop.

use crate::scripts::{altered, lessons};
use crate::support::*;
use std::process::Command;

fn exported(script: &str, to: &str) -> String {
    let done = ctxtop(&["export", script, "--to", to]);
    assert_eq!(done.code, 0, "{script}: {}", done.err);
    done.out
}

fn assert_both_exit_with(code: i32, script: &str) {
    let scratch = Scratch::new();
    let c = scratch.write("bug.c", exported(script, "c"));
    let python = scratch.write("bug.py", exported(script, "python"));
    let built =
        finish(Command::new("cc").args(["-Wall", "-Werror", &c, "-pthread", "-ldl", "-o", &scratch.path("bug")]));
    assert_eq!(built.code, 0, "{script}: {}", built.err);
    for done in [finish(&mut command(scratch.path("bug"), &[])), finish(&mut command("python3", &["-S", &python]))] {
        assert_eq!(
            (done.code, done.out.contains("DIFFERS"), &*done.err),
            (code, code == 1, ""),
            "{script}: {}",
            done.out
        );
    }
}

fn assert_recordings_are_reproduced(folder: &str) {
    for (number, recording) in files(&format!("tests/oracle/{folder}")).iter().enumerate() {
        assert_both_exit_with(0, recording.to_str().unwrap());
        let text = std::fs::read_to_string(recording).unwrap();
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let results: Vec<usize> = (0..lines.len()).filter(|at| lines[*at].contains(" => ")).collect();
        let at = results[number % results.len()];
        lines[at] = altered(&lines[at]).unwrap();
        let scratch = Scratch::new();
        assert_both_exit_with(1, &scratch.write("altered.ctx", lines.join("\n")));
    }
}

#[test]
fn directed_and_capture_recordings_pass_and_fail_once_altered() {
    assert_recordings_are_reproduced("directed");
    assert_recordings_are_reproduced("capture");
}

#[test]
fn driver_recordings_pass_and_fail_once_altered() {
    assert_recordings_are_reproduced("driver");
}

#[test]
fn runtime_recordings_pass_and_fail_once_altered() {
    assert_recordings_are_reproduced("runtime");
}

#[test]
fn every_lesson_but_the_kernel_fault_becomes_a_program_and_all_become_notes() {
    for lesson in lessons() {
        if lesson == "sticky-error" {
            let done = ctxtop(&["export", &lesson, "--to", "c"]);
            assert!(done.code == 2 && done.out.is_empty() && done.err.contains("fault"), "{}", done.err);
        } else {
            assert_both_exit_with(0, &lesson);
        }
        assert!(exported(&lesson, "markdown").contains("Threads") && exported(&lesson, "svg").starts_with("<svg"));
    }
}

#[test]
fn an_altered_expectation_fails_too() {
    let scratch = Scratch::new();
    for wrong in ["current main = none", "stack main = c c", "active = no", "refcount = 2"] {
        assert_both_exit_with(1, &scratch.write("a.ctx", format!("a: acquire\na: create c\nexpect {wrong}")));
    }
}

#[test]
fn words_and_names_stay_text() {
    let scratch = Scratch::new();
    let words = "*/ \"\"\" </text><script>&``` coding: rot13 \x1b[2J ??/ \\";
    let steps =
        "int@import: create main\nint: alloc a-b 1MiB\nint@import: alloc a_b 1MiB => SUCCESS\nint: create check";
    let script = scratch.write("odd.ctx", format!("title {words}\nsay {words}\n{steps}\nint: touch a_b => SUCCESS"));
    assert_both_exit_with(0, &script);
    let svg = exported(&script, "svg");
    let markdown = exported(&script, "markdown");
    let parse = "import sys, xml.dom.minidom as m; assert not m.parse(sys.argv[1]).getElementsByTagName('script')";
    assert_eq!(finish(&mut command("python3", &["-c", parse, &scratch.write("odd.svg", &svg)])).code, 0);
    assert!(!markdown.replace("\\<", "").contains("<script") && !(svg + &markdown).contains('\x1b'), "{markdown}");
}

#[test]
fn an_empty_script_is_refused() {
    let scratch = Scratch::new();
    for to in ["c", "python", "markdown", "svg"] {
        let done = ctxtop(&["export", &scratch.write("empty.ctx", "# nothing"), "--to", to]);
        assert!(done.code == 2 && done.err.contains("no action"), "{to}: {}", done.err);
    }
}
