//! Who waits for whom, on the stand-in driver.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;

fn case(mut command: Command, python: &Path, name: &str) -> Command {
    let path = std::env::join_paths([source("tests/gpu/workloads"), source("tests/programs/site-packages")]).unwrap();
    command.arg(python).arg(source("tests/programs/waits.py")).arg(name);
    command.env("PYTHONPATH", path).env("STANDIN_TRACEABLE", "1");
    command
}

fn first_python() -> std::path::PathBuf {
    provided("CTXTOP_TEST_PYTHONS").remove(0)
}

/// The word in the comment that ends the first of a call's own lines that has one.
fn mark(call: &Value) -> &str {
    let sources = call["frames"].as_array().into_iter().flatten().filter_map(|frame| frame["source"].as_str());
    sources.filter_map(|source| Some(source.rsplit_once("  # ")?.1)).next().unwrap_or("none")
}

/// For each waiting thread: its Python name, its call, and the marks of its line and of what it is behind.
fn waiting(report: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for thread in report["processes"][0]["threads"].as_array().unwrap() {
        let wait = &thread["waiting"];
        let name = thread["python_name"].as_str().unwrap_or("unnamed");
        if let Some(behind) = wait["behind"].as_array() {
            let marks: Vec<_> = [wait].into_iter().chain(behind).map(mark).collect();
            found.push(format!("{name} {} {}", wait["call"].as_str().unwrap(), marks.join(" ")));
        }
    }
    found.sort();
    found
}

/// On a busy machine no fixed time is enough for ctxtop to see a hang. If it never does, the caller's assertions say how.
fn kill_once_seen(running: Running, trace: &str, is_seen: impl Fn(&Value) -> bool) -> Done {
    await_report(trace, is_seen);
    signal(running.child.id(), Signal::SIGTERM);
    eventually("the program is dead", || state(running.child.id()) == 'Z');
    running.finish()
}

/// Returns the JSON and the text of the killed program's report.
fn killed(python: &Path, name: &str, is_seen: impl Fn(&Value) -> bool) -> (Value, String) {
    let scratch = Scratch::new();
    let trace = scratch.path("t");
    let running = Running::start(&mut case(command(CTXTOP, &["run", "--trace", &trace]), python, name));
    let done = kill_once_seen(running, &trace, is_seen);
    assert_eq!(done.code, 143, "{}", done.err);
    (report_of(&trace), done.err)
}

/// Kills a C program once this many of its threads are seen waiting, and returns its report.
fn killed_native(name: &str, waiters: usize) -> Value {
    let scratch = Scratch::new();
    let trace = scratch.path("t");
    // The report of many threads would fill the pipe, which `finish` reads only after the end.
    let report = scratch.path("r");
    let arguments = ["run", "--format", "json", "--report", &report, "--trace", &trace, &built(name)];
    let running = Running::start(&mut command(CTXTOP, &arguments));
    kill_once_seen(running, &trace, |report| waiting(report).len() == waiters);
    json(&std::fs::read_to_string(report).unwrap())
}

fn attach(running: &Running) -> Value {
    json(&ctxtop(&["attach", &running.pid(), "--for", "0", "--format", "json"]).out)
}

fn kinds(report: &Value) -> Vec<&str> {
    report["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_killed_in_a_hang_say_who_was_behind_what() {
    for python in provided("CTXTOP_TEST_PYTHONS") {
        let expected = [
            "MainThread cuStreamSynchronize waits blocks",
            "checkpointer cuEventSynchronize waits blocks",
            "metrics cuCtxSynchronize waits blocks",
        ];
        let (report, text) = killed(&python, "hang", |report| waiting(report) == expected);
        assert_eq!(waiting(&report), expected, "{python:?}");
        let main = &report["processes"][0]["threads"][0]["waiting"];
        assert!(mark(&main["behind"][0]["through"]) == "links" && main["seconds"].as_f64() > Some(0.0), "{main}");
        assert!(
            text.contains("in the driver when it was killed") && text.contains("indexer's host function"),
            "{text}"
        );
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_that_already_hang_are_read_from_outside_and_go_on() {
    for (python, sleeps) in provided("CTXTOP_TEST_PYTHONS").iter().zip(["STANDIN_SLEEPS", "UNUSED"].iter().cycle()) {
        let mut running = Running::start(case(command("env", &[]), python, "hang").env(sleeps, "1"));
        // The second attach finds an agent there already.
        for report in [attach(&running), attach(&running)] {
            let expected = [
                "MainThread cuStreamSynchronize waits",
                "checkpointer cuEventSynchronize waits",
                "metrics cuCtxSynchronize waits",
            ];
            assert_eq!(waiting(&report), expected, "{python:?}");
            assert_eq!(report["processes"][0]["threads"][0]["waiting"]["seconds"], json!(null));
        }
        running.go_on();
        assert_eq!(running.next_line(), "done");
        eventually("no finished call is shown", || waiting(&attach(&running)).is_empty());
        assert_eq!(running.finish().code, 0);
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_python_behind_a_free_is_behind_its_lock() {
    let expected = ["MainThread cuLaunchKernel waits holds blocks", "tidy cuMemFree_v2 holds blocks"];
    let scratch = Scratch::new();
    let trace = scratch.path("t");
    let running = Running::start(&mut case(command(CTXTOP, &["run", "--trace", &trace]), &first_python(), "lock"));
    // Of two waits, the one that is seen first is taken to hold the lock.
    assert!(await_report(&trace, |report| waiting(report) == ["tidy cuMemFree_v2 holds blocks"]));
    signal(report_of(&trace)["processes"][0]["pid"].as_u64().unwrap() as u32, Signal::SIGUSR1);
    let done = kill_once_seen(running, &trace, |report| waiting(report) == expected && !kinds(report).is_empty());
    assert_eq!(done.code, 143, "{}", done.err);
    let report = report_of(&trace);
    assert_eq!(waiting(&report), expected);
    assert_eq!((kinds(&report), mark(&report["findings"][0]["cause"])), (vec!["stalled-by-neighbour"], "blocks"));

    let mut running = Running::start(&mut case(command("env", &[]), &first_python(), "lock"));
    signal(running.child.id(), Signal::SIGUSR1);
    running.await_ready();
    assert_eq!(waiting(&attach(&running)), ["MainThread cuLaunchKernel waits holds", "tidy cuMemFree_v2 holds"]);
    running.go_on();
    assert_eq!(running.finish().code, 0);
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_python_is_seen_waiting_in_a_question_that_it_asks_often() {
    let is_seen = |report: &Value| {
        waiting(report).first().is_some_and(|wait| wait.starts_with("MainThread cuDevicePrimaryCtxGetState"))
    };
    let (report, _) = killed(&first_python(), "reset", is_seen);
    assert!(is_seen(&report), "{:?}", waiting(&report));
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_that_hold_the_gil_against_a_callback_are_deadlocked() {
    for python in provided("CTXTOP_TEST_PYTHONS").iter().filter(|path| !path.to_string_lossy().contains("t/bin")) {
        let running = Running::start(&mut case(command("env", &[]), python, "deadlock"));
        // The callback cannot say when it has begun to wait for the GIL, so the attach is repeated until it has.
        let mut attached = Value::Null;
        eventually("an attach has a finding", || {
            attached = attach(&running);
            !kinds(&attached).is_empty()
        });
        drop(running);
        let (watched, _) = killed(python, "deadlock", |report| !kinds(report).is_empty());
        for (report, made) in [(watched, "blocks"), (attached, "none")] {
            assert_eq!(kinds(&report), ["callback-deadlock"], "{python:?}: {report:#}");
            assert_eq!([mark(&report["findings"][0]["cause"]), mark(&report["findings"][0]["made"])], ["waits", made]);
        }
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_python_is_blamed_only_for_what_it_does_to_others() {
    for (name, kind) in [
        ("free_behind_kernel", Some("stalled-by-neighbour")),
        ("default_behind_blocking", Some("stalled-by-neighbour")),
        ("server_behind_neighbour", Some("stalled-by-neighbour")),
        ("two_contexts", Some("contexts-take-turns")),
        ("free_in_callback", Some("call-in-callback")),
        ("own_work", None),
        ("own_work_through_a_library", None),
        ("own_work_beside_a_neighbours", None),
        ("contexts_in_turn", None),
        ("gil_let_go", None),
        ("gil_held_for_a_kernel", None),
    ] {
        let done = finish(&mut case(command(CTXTOP, &["run", "--format", "json"]), &first_python(), name));
        let report = json(&done.err);
        assert_eq!((done.code, kinds(&report), waiting(&report)), (0, Vec::from_iter(kind), vec![]), "{name}");
        assert!(kind.is_none() || mark(&report["findings"][0]["cause"]) == "culprit", "{name}: {report:#}");
        if name == "own_work" {
            let waited = &report["processes"][0]["waited"];
            assert_eq!([&waited["sites"][0]["call"], &waited["longest"][0]["call"]], ["cuCtxSynchronize"; 2]);
        }
    }
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_python_ranks_are_grouped_with_the_odd_one_first() {
    let launcher = "exec 3<&0; for rank in 0 1 2; do RANK=$rank \"$@\" <&3 & ranks=\"$ranks $!\"; done; trap 'kill $ranks; wait' TERM; wait";
    let scratch = Scratch::new();
    let trace = scratch.path("t");
    let run = command(CTXTOP, &["run", "--format", "json", "--trace", &trace, "sh", "-c", launcher, "launcher"]);
    let running = Running::start(&mut case(run, &first_python(), "rank"));
    let is_seen = |report: &Value| {
        let others = &report["ranks"][1];
        others["ranks"] == json!([0, 2]) && others["summary"].as_str().unwrap().ends_with("# barrier")
    };
    let done = kill_once_seen(running, &trace, is_seen);
    let groups = json(&done.err)["ranks"].clone();
    assert_eq!(
        json!([groups[0]["ranks"], mark(&groups[0]["waiting"]), groups[1]["ranks"]]),
        json!([[1], "waits", [0, 2]])
    );
    let others = groups[1]["summary"].as_str().unwrap();
    assert!(others.starts_with("not in CUDA") && others.ends_with("# barrier"), "{others}");
}

#[test]
fn a_native_hang_has_the_true_line_of_its_streams_last_launch() {
    let report = killed_native("waits", 1);
    let wait = &report["processes"][0]["threads"][0]["waiting"];
    let sources = |call: &Value| call["frames"].to_string();
    assert!(sources(wait).contains("// waits") && sources(&wait["behind"][0]).contains("// blocks"), "{wait:#}");
    assert_eq!(wait["behind"].as_array().unwrap().len(), 1);

    let running = Running::start(command(built("waits"), &[]).env("STANDIN_TRACEABLE", "1"));
    let wait = &attach(&running)["processes"][0]["threads"][0]["waiting"];
    assert!(wait["call"] == "cuCtxSynchronize" && sources(wait).contains("// waits"), "{wait:#}");
}

#[test]
fn a_launch_keeps_its_true_line_in_whatever_order_the_lines_come() {
    let report = killed_native("repeats", 20);
    let mut found = Vec::new();
    for thread in report["processes"][0]["threads"].as_array().unwrap() {
        for work in thread["waiting"]["behind"].as_array().into_iter().flatten() {
            let mut sources = work["frames"].as_array().unwrap().iter().filter_map(|frame| frame["source"].as_str());
            let line: u8 = sources.find_map(|source| source.rsplit_once("// ")?.1.parse().ok()).unwrap();
            found.push((thread["name"].as_str().unwrap().to_owned(), line));
        }
    }
    found.sort();
    assert_eq!(found, Vec::from_iter((0..20).map(|line| (char::from(b'a' + line).to_string(), line))));
}

#[test]
#[ignore = "needs the interpreters in CTXTOP_TEST_PYTHONS"]
fn provided_pythons_launch_that_breaks_a_habit_has_its_own_line() {
    for python in provided("CTXTOP_TEST_PYTHONS") {
        let expected = ["MainThread cuStreamSynchronize waits blocks", "worker cuStreamSynchronize waits blocks"];
        let (report, _) = killed(&python, "habit", |report| waiting(report) == expected);
        assert_eq!(waiting(&report), expected, "{python:?}");
    }
}
