//! `run`, `env` and `doctor`: doing no harm, and recording everything.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::os::unix::ffi::OsStrExt;

fn stacks(report: &Value) -> Vec<&Value> {
    report["processes"][0]["threads"].as_array().unwrap().iter().map(|thread| &thread["stack"]).collect()
}

#[test]
fn exit_codes_are_the_programs_or_a_shells() {
    assert_eq!(ctxtop(&["run", "--", "sh", "-c", "exit 7"]).code, 7);
    assert_eq!(ctxtop(&["run", "--", "sh", "-c", "kill -9 $$"]).code, 137);
    assert_eq!(ctxtop(&["run", "--", "no-such-program"]).code, 127);
    assert_eq!(ctxtop(&["run", "--", "/etc/passwd"]).code, 126);
    assert_eq!(ctxtop(&["run", "--format", "yaml", "true"]).code, 125);
    assert_eq!(ctxtop(&["run", "--trace", "/no/such/folder/t", "true"]).code, 125);
}

#[test]
fn a_hook_keeps_every_argument_the_result_and_errno() {
    let (done, report) = watched(&[&built("conduct"), "arguments"]);
    assert_eq!(done.out, "12345 33 1015.125000\n");
    assert_eq!([&report["findings"][0]["kind"], &report["findings"][0]["failed"]["result"]], ["unexplained", "12345"]);
}

#[test]
fn another_librarys_fork_handler_may_call_the_driver() {
    let (done, report) = watched(&[&built("conduct"), "fork-handler"]);
    assert_eq!((done.code, &report["processes"][0]["bytes"]["conduct"]), (0, &json!(64)));
}

#[test]
fn every_kind_of_memory_and_context_is_followed() {
    let (_, report) = watched(&[&built("conduct"), "everything"]);
    let process = &report["processes"][0];
    assert_eq!(process["bytes"]["conduct"], 1 + 4 * 512 + 20 + (32 << 20) + 4000 + (1 << 20));
    let contexts: Vec<_> = process["contexts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|context| json!([context["name"], context["device"], context["alive"]]))
        .collect();
    assert_eq!(contexts, [json!(["primary#1", 0, true]), json!(["green2", 0, false]), json!(["ctx3", 1, false])]);
    assert_eq!(
        process["primaries"][0],
        json!({"device": 0, "uuid": "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "refcount": 1, "basis": "measured", "active": true, "holders": {"conduct": 1}})
    );
    assert!(
        process["corrections"].as_u64() > Some(0) && stacks(&report) == [&json!(["c1"])] && faults(&report).is_empty(),
        "{report:#}"
    );
}

#[test]
fn a_killed_or_crashed_program_leaves_every_change_in_its_trace() {
    let scratch = Scratch::new();
    for signal in [9, 11] {
        assert_eq!(
            ctxtop(&["run", "--trace", &scratch.path("t"), &built("conduct"), "die", &signal.to_string()]).code,
            128 + signal
        );
        let report = report_of(&scratch.path("t"));
        assert_eq!(
            (stacks(&report), &report["warnings"], &report["findings"]),
            (vec![&json!(["c1", "c2", "c1"])], &json!([]), &json!([]))
        );
    }
}

#[test]
fn ten_million_pairs_on_64_threads_lose_nothing_and_take_no_room() {
    let scratch = Scratch::new();
    let report = json(
        &ctxtop(&["run", "--format", "json", "--trace", &scratch.path("t"), &built("conduct"), "storm", "156250"]).err,
    );
    assert_eq!([&report["processes"][0]["summarised_pairs"], &report["processes"][0]["lost_events"]], [10_000_000, 0]);
    assert_eq!(stacks(&report), [&json!(["c1"]); 65]);
    assert!(std::fs::metadata(scratch.path("t")).unwrap().len() < 100_000);
}

#[test]
fn a_thread_inherits_nothing_from_the_one_whose_memory_it_reuses() {
    let (done, report) = watched(&[&built("conduct"), "relay", "50"]);
    let process = &report["processes"][0];
    assert_eq!((done.code, stacks(&report)), (0, vec![&json!(["c1"]); 2]));
    assert_eq!([&process["bytes"]["conduct"], &process["corrections"]], [51 * 64, 0]);
}

#[test]
fn more_threads_than_the_table_holds_are_still_followed() {
    let (done, report) = watched(&[&built("conduct"), "threads", "1"]);
    assert_eq!((done.code, stacks(&report)), (0, vec![&json!(["c1"]); 2101]));
}

#[test]
fn a_stopped_ctxtop_stalls_nothing_and_recovers_by_a_snapshot() {
    let mut run = Running::start(&mut command(
        CTXTOP,
        &["run", "--format", "json", "--fail-on", "broken", &built("conduct"), "flood"],
    ));
    signal(run.child.id(), Signal::SIGSTOP);
    run.go_on();
    run.await_ready();
    signal(run.child.id(), Signal::SIGCONT);
    let done = run.finish();
    let report = json(&done.err);
    assert!(done.code == 125 && report["processes"][0]["lost_events"].as_u64() > Some(80_000));
    let process = &report["processes"][0];
    let named = |id: &Value| {
        process["contexts"].as_array().unwrap().iter().find(|context| context["id"] == *id).unwrap()["primary"].clone()
    };
    assert_eq!(stacks(&report)[0].as_array().unwrap().iter().map(named).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(process["primaries"][0]["holders"], json!({"conduct": 2}));
}

#[test]
fn signals_and_input_pass_through_and_the_program_outlives_ctxtop() {
    let mut run = Running::start(&mut command(CTXTOP, &["run", &built("conduct"), "wait"]));
    eventually("ctxtop catches signals", || {
        !std::fs::read_to_string(format!("/proc/{}/status", run.pid())).unwrap().contains("Threads:\t1\n")
    });
    signal(run.child.id(), Signal::SIGTERM);
    eventually("the signal ends the program", || run.child.try_wait().unwrap().is_some());
    assert_eq!(run.finish().code, 40);

    let scratch = Scratch::new();
    let run = Running::start(command(CTXTOP, &["run", &built("conduct"), "wait", "2"]).env("TMPDIR", scratch.path("")));
    signal(run.child.id(), Signal::SIGKILL);
    assert_eq!(run.finish().out, "line 0: 0\nline 1: 0\n");
    // A later run removes what the killed one left, and its own.
    eventually("the folder is swept", || {
        finish(command(CTXTOP, &["run", "true"]).env("TMPDIR", scratch.path("")));
        std::fs::read_dir(scratch.path("")).unwrap().count() == 0
    });
}

#[test]
fn what_was_not_watched_is_never_called_healthy() {
    let done = ctxtop(&["run", "--fail-on", "hazard", "true"]);
    assert!(done.code == 0 && done.err.contains("never started CUDA") && !done.err.contains("No findings"));
    let done = finish(
        command(CTXTOP, &["run", "--fail-on", "hazard", &built("conduct"), "arguments"])
            .env("LD_LIBRARY_PATH", built("odd")),
    );
    assert!(
        done.code == 125
            && done.out.starts_with("12345")
            && done.err.contains("unknown shape")
            && !done.err.contains("No findings"),
        "{}",
        done.err
    );
}

#[test]
fn children_that_live_on_are_named() {
    let (done, report) = watched(&["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"]);
    let child = done.out.trim().parse().unwrap();
    signal(child, nix::sys::signal::Signal::SIGKILL);
    assert_eq!(report["survivors"], json!([child]));
}

#[test]
fn an_earlier_injection_still_runs() {
    let done = finish(
        command(CTXTOP, &["run", &built("kinds"), "leak", "faulty"]).env("CUDA_INJECTION64_PATH", built("libtool.so")),
    );
    assert!(done.out.starts_with("the earlier tool ran\n") && done.err.contains("context-leak"));
}

#[test]
fn files_survive_a_failed_start_and_a_full_disk_loses_no_report() {
    let scratch = Scratch::new();
    let old = scratch.write("old", "precious");
    let new = scratch.path("new");
    assert_eq!(ctxtop(&["run", "--trace", &old, "--report", &new, "no-such-program"]).code, 127);
    assert_eq!(ctxtop(&["report", &old, "--report", &old]).code, 125);
    assert!(std::fs::read_to_string(&old).unwrap() == "precious" && !std::path::Path::new(&new).exists());
    let done = ctxtop(&["run", "--trace", "/dev/full", "--report", "/dev/full", &built("kinds"), "reset", "faulty"]);
    assert!(
        done.code == 125
            && done.out == "709\n"
            && done.err.contains("reset-under-owner")
            && done.err.matches("No space left").count() == 2,
        "{}",
        done.err
    );
}

#[test]
fn odd_paths_and_no_home_do_no_harm_and_a_trace_has_no_environment() {
    let scratch = Scratch::new();
    let folder = std::path::Path::new(&scratch.path("")).join(std::ffi::OsStr::from_bytes(b"a b\xff"));
    std::fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(built("kinds"), folder.join("kinds")).unwrap();
    let mut run = command(CTXTOP, &["run", "--trace"]);
    run.arg(folder.join("t"))
        .arg(folder.join("kinds"))
        .args(["reset", "faulty"])
        .env("TMPDIR", &folder)
        .env("HOME", "/proc")
        .env("TOKEN", "s3cr3t");
    assert!(finish(&mut run).err.contains("culprit reset"));
    assert!(!String::from_utf8_lossy(&std::fs::read(folder.join("t")).unwrap()).contains("s3cr3t"));
}

#[test]
fn env_makes_a_program_joinable_and_it_runs_normally_unwatched() {
    let scratch = Scratch::new();
    let mut shell = command("sh", &["-c", "eval \"$(\"$0\" env)\"; exec \"$1\" reset 1", CTXTOP, &built("conduct")]);
    let mut program = Running::start(shell.env("XDG_CACHE_HOME", scratch.path("it's $here")));
    program.go_on();
    program.await_ready();
    let report = json(&ctxtop(&["attach", &program.pid(), "--for", "0", "--format", "json"]).out);
    assert!(report["processes"][0]["attached"] == false && blames(faults(&report)[0], "culprit after-attach"));
    assert_eq!(program.finish().code, 0);
}

#[test]
fn doctor_checks_each_part_and_gives_remedies() {
    let out = ctxtop(&["doctor"]).out;
    assert!(
        ["ok  driver", "ok  stubs", "ok  NVML", "  ptrace", "ok  temporary"].iter().all(|line| out.contains(line)),
        "{out}"
    );
    let done = finish(command(CTXTOP, &["doctor"]).env("STANDIN_NVML_INIT", "18"));
    assert!(done.code == 1 && done.out.contains("reboot after a driver upgrade"));
}
