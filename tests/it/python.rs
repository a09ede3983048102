//! Python's frames, in each interpreter that `.ci/run` provides.

use crate::support::*;
use serde_json::{Value, json};
use std::path::Path;

/// The script's output, and the report in this format.
fn run(python: &Path, script: &str, format: &str) -> (String, String) {
    let path = std::env::join_paths([source("tests/gpu/workloads"), source("tests/programs/site-packages")]).unwrap();
    let (script, arguments) = script.split_once(' ').map_or((script, None), |(file, argument)| (file, Some(argument)));
    let scratch = Scratch::new();
    let mut run = command(CTXTOP, &["run", "--format", format, "--report", &scratch.path("r")]);
    let done = finish(run.arg(python).arg(source(script)).args(arguments).env("PYTHONPATH", &path));
    (done.out, std::fs::read_to_string(scratch.path("r")).unwrap())
}

fn report(python: &Path, script: &str) -> Value {
    json(&run(python, script, "json").1)
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_give_owners_and_lines() {
    for python in provided("CTXTOP_TEST_PYTHONS") {
        let owners = report(&python, "tests/programs/owners.py");
        let found = faults(&owners)[0];
        assert!(
            blames(found, "culprit python")
                && found["cause"]["owner"] == "owners.py"
                && found["victims"][0] == "unheard_of",
            "{python:?}: {found:#}"
        );
        assert!(found["cause"]["frames"].as_array().unwrap().iter().any(|frame| frame["function"] == "schließen_閉"));
        // The package's release in Python's atexit belongs to exit.
        assert_eq!(owners["processes"][0]["primaries"][0]["holders"]["unheard_of"], 1);
        for workload in ["worker_without_context", "context_per_request"] {
            let report = report(&python, &format!("tests/gpu/workloads/faulty/{workload}.py"));
            assert!(blames(faults(&report)[0], "culprit"), "{python:?} {workload}");
        }
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_agree_with_their_own_tracebacks() {
    for python in provided("CTXTOP_TEST_PYTHONS") {
        let (out, report) = run(&python, "tests/programs/lines.py", "json");
        let mut recorded = Vec::new();
        for finding in json(&report)["findings"].as_array().unwrap() {
            let own = finding["failed"]["frames"].as_array().unwrap().iter().filter(|frame| frame["user"] == true);
            recorded.push(Value::from_iter(own.skip(1).map(|frame| frame["line"].clone())));
        }
        assert_eq!((recorded.len(), recorded), (5, out.lines().map(json).collect()), "{python:?}");
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_name_the_packages_that_act_while_they_shut_down() {
    for python in provided("CTXTOP_TEST_PYTHONS") {
        let found = &report(&python, "tests/programs/finaliser.py")["findings"][0];
        assert_eq!(
            json!([found["cause"]["owner"], found["failed"]["owner"]]),
            json!(["closer", "unheard_of"]),
            "{python:?}"
        );
        let (_, text) = run(&python, "tests/programs/finaliser.py", "text");
        assert!(text.contains(" closer/__init__.py:9 ") && !text.contains("libffi"), "{python:?}: {text}");
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_tell_how_a_free_came_into_a_capture() {
    for python in provided("CTXTOP_TEST_PYTHONS") {
        for (case, how, fix) in [
            ("collector", "cuMemFree_v2 while the garbage collector ran,", "gc.collect()"),
            ("finaliser", "cuMemFree_v2 from a finaliser,", "Keep a reference"),
            ("thread", "cuMemFree_v2 on another thread", "thread-local"),
            ("plain", "cuMemFree_v2, which", "Move the call"),
        ] {
            let found = &report(&python, &format!("tests/programs/finalisers.py {case}"))["findings"][0];
            let says = |field: &str, part| found[field].as_str().unwrap().contains(part);
            assert!(says("summary", how) && says("fix", fix), "{python:?} {case}: {}", found["summary"]);
        }
    }
}

/// Any program of that name stands for an interpreter whose layout is unknown.
#[test]
fn a_python_whose_lines_cannot_be_read_is_said_to_be_one() {
    let scratch = Scratch::new();
    finish(&mut command("cp", &[&built("kinds"), &scratch.path("python3.99")]));
    let done = ctxtop(&["run", &scratch.path("python3.99"), "reset", "healthy"]);
    assert!(done.err.contains("Python's lines could not be read"), "{}", done.err);
}
