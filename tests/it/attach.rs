//! `attach`.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

/// Yama lets a process be traced only by its ancestors, so a target here names everyone as its tracer.
fn target(name: &str, arguments: &[&str]) -> Running {
    Running::start(command(built(name), arguments).env("STANDIN_TRACEABLE", "1"))
}

/// An attach that has begun reading. It ends with the program.
fn attach(pid: &str) -> Child {
    let viewer =
        command(CTXTOP, &["attach", pid, "--for", "60", "--format", "json"]).stdout(Stdio::piped()).spawn().unwrap();
    let is_reading = || std::fs::read_dir(format!("/proc/{}/task", viewer.id())).unwrap().count() >= 4;
    eventually("the attach is reading", is_reading);
    viewer
}

fn report(viewer: Child) -> Value {
    json(&String::from_utf8(viewer.wait_with_output().unwrap().stdout).unwrap())
}

#[test]
fn the_state_from_before_is_read_and_causes_no_finding() {
    let mut program = target("conduct", &["reset", "0"]);
    let idle = json(&ctxtop(&["attach", &program.pid(), "--for", "0.1", "--format", "json"]).out);
    let primary = &idle["processes"][0]["primaries"][0];
    assert_eq!(
        [&primary["refcount"], &primary["basis"], &primary["holders"]],
        [&json!(2), &json!("measured"), &json!({"before attach": 2})]
    );
    assert!(
        idle["processes"][0]["threads"][0]["stack"].is_null()
            && idle["processes"][0]["threads"][0]["reason"].is_string()
    );

    let viewers = [attach(&program.pid()), attach(&program.pid())];
    program.go_on();
    program.await_ready();
    assert_eq!(program.finish().code, 0);
    for report in viewers.map(report) {
        assert_eq!(
            (&report["processes"][0]["threads"][0]["stack"], &report["findings"]),
            (&json!(["c1", "c2", "c1"]), &json!([])),
            "{report:#}"
        );
    }
}

#[test]
fn a_reset_after_the_attach_is_blamed_on_its_line() {
    let program = target("conduct", &["reset", "1"]);
    let viewer = attach(&program.pid());
    program.finish();
    let report = report(viewer);
    assert!(
        faults(&report).len() == 1
            && faults(&report)[0]["level"] == "broken"
            && blames(faults(&report)[0], "culprit after-attach"),
        "{report:#}"
    );
}

#[test]
fn a_process_that_has_not_started_cuda_is_watched_from_when_it_does() {
    let mut program = target("conduct", &["late"]);
    let viewer = attach(&program.pid());
    program.go_on();
    program.await_ready();
    let regions = |pid: u32| {
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let shared = maps.lines().filter(|line| line.contains("memfd:ctxtop"));
        shared.map(|line| line.split(' ').nth(4).unwrap().to_owned()).collect::<Vec<_>>()
    };
    eventually("the viewer has the program's new region", || regions(viewer.id()) == regions(program.child.id()));
    program.finish();
    assert_eq!(report(viewer)["processes"][0]["primaries"][0]["holders"], json!({"conduct": 1}));
}

#[test]
fn an_agent_that_nobody_reads_goes_to_sleep_and_is_woken_again() {
    let program = target("busy", &["threads"]);
    let calls = || json(&ctxtop(&["attach", &program.pid(), "--for", "0.2", "--format", "json"]).out);
    assert!(calls()["processes"][0]["calls"].as_u64() > Some(0));
    // Only an attach that had to enter the process again reports a pause. Each attach renews the lease of two seconds,
    // so the test must stay away for longer than that.
    eventually("the lease runs out", || {
        std::thread::sleep(Duration::from_secs(3));
        calls()["warnings"] != json!([])
    });
    assert_eq!(program.finish().out, "ok\n");
}

#[test]
fn a_launcher_brings_its_ranks() {
    let script = "exec 3<&0; for rank in 1 2; do \"$0\" sleep <&3 & done; wait";
    let mut launcher = Running::start(command("sh", &["-c", script, &built("busy")]).env("STANDIN_TRACEABLE", "1"));
    launcher.await_ready();
    let report = json(&ctxtop(&["attach", &launcher.pid(), "--for", "0.3", "--format", "json"]).out);
    assert_eq!(
        report["processes"].as_array().unwrap().iter().map(|process| &process["watched"]).collect::<Vec<_>>(),
        [false, true, true]
    );
    assert_eq!(launcher.finish().out, "ok\nok\n");
}

#[test]
fn a_blocked_write_is_not_cut_short() {
    let mut program = target("conduct", &["write"]);
    eventually("the write blocks", || {
        std::fs::read_to_string(format!("/proc/{}/syscall", program.pid())).unwrap().starts_with("1 ")
    });
    assert_eq!(ctxtop(&["attach", &program.pid(), "--for", "0"]).code, 0);
    program.skip_output();
    assert_eq!(program.finish().err, "1048576\n");
}

#[test]
fn a_transfer_that_an_attach_interrupts_is_finished_whole() {
    let programs = ["write", "send", "writev", "sendmsg", "sendfile", "recv", "recvmsg"]
        .map(|call| (call, target("transfer", &[call])));
    let mut viewers = Vec::new();
    for (_, program) in &programs {
        eventually("the transfer blocks", || state(program.child.id()) == 'S');
        viewers.push(
            command(CTXTOP, &["attach", &program.pid(), "--for", "0", "--format", "json"])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
    }
    for ((call, program), viewer) in programs.into_iter().zip(viewers) {
        assert_eq!(report(viewer)["processes"][0]["watched"], true, "{call}");
        assert_eq!(program.finish().out, "1048576 in order\n", "{call}");
    }
}

#[test]
fn a_lone_thread_in_epoll_wait_goes_on_waiting() {
    let program = target("busy", &["epoll", "alone"]);
    assert_eq!(ctxtop(&["attach", &program.pid(), "--for", "0"]).code, 0);
    assert_eq!(program.finish().out, "ok\n");
}

#[test]
fn refusals_give_the_remedy() {
    let refusal = |pid: &str| Some(ctxtop(&["attach", pid, "--for", "0"])).filter(|done| done.code == 125).unwrap().err;
    assert!(refusal("4190009").contains("no such process"));
    let program = target("busy", &["read"]);
    let status = || std::fs::read_to_string(format!("/proc/{}/status", program.pid())).unwrap();
    signal(program.child.id(), Signal::SIGSTOP);
    eventually("it stops", || status().contains("stopped"));
    assert!(refusal(&program.pid()).contains(&format!("kill -CONT {}", program.pid())));
    signal(program.child.id(), Signal::SIGCONT);
    nix::sys::ptrace::seize(nix::unistd::Pid::from_raw(program.child.id() as i32), nix::sys::ptrace::Options::empty())
        .unwrap();
    assert!(refusal(&program.pid()).contains("already tracing it"));
}

/// Attaches to fresh programs that are busy in one way: first to the end, and then killing ctxtop at each stage.
fn assert_unharmed_by_attaches(kind: &str) {
    const WHOLE_ATTACHES: u32 = 26;
    const KILLED_ATTACHES: u32 = 14;
    // The kills are this fraction of a whole attach apart. The rest of an attach only reads and reports.
    const STAGES: u32 = 24;
    let scratch = Scratch::new();
    let attach_to = |program: &Running| {
        let mut attach = command(CTXTOP, &["attach", &program.pid(), "--for", "0.01", "--format", "json"]);
        attach.env("TMPDIR", scratch.path(""));
        attach
    };
    let mut durations = Vec::new();
    for round in 1..=WHOLE_ATTACHES {
        let program = target("busy", &[kind]);
        let began = Instant::now();
        let done = finish(&mut attach_to(&program));
        durations.push(began.elapsed());
        assert!(done.code == 0 && json(&done.out)["processes"][0]["watched"] == true, "{kind}: {}", done.err);
        assert_ends_well(program, &format!("{kind}, attach {round}"));
    }
    durations.sort();
    let median = durations[durations.len() / 2];
    for stage in 1..=KILLED_ATTACHES {
        let program = target("busy", &[kind]);
        let mut viewer = attach_to(&program).stdout(Stdio::null()).spawn().unwrap();
        // This waits for nothing. It chooses the moment of the kill, and the program must survive any.
        std::thread::sleep(median * stage / STAGES);
        viewer.kill().unwrap();
        viewer.wait().unwrap();
        assert_ends_well(program, &format!("{kind}, killed at stage {stage}"));
    }
}

fn assert_ends_well(program: Running, case: &str) {
    let done = program.finish();
    assert_eq!((done.code, done.out.as_str()), (0, "ok\n"), "{case}");
}

/// Much of an attach is spent waiting, so the kinds of program are tried side by side.
fn assert_each_is_unharmed(kinds: &[&str]) {
    std::thread::scope(|scope| {
        for kind in kinds {
            scope.spawn(|| assert_unharmed_by_attaches(kind));
        }
    });
}

#[test]
fn waiting_programs_are_unharmed_by_attaches_even_when_ctxtop_is_killed() {
    assert_each_is_unharmed(&["read", "epoll", "sleep"]);
}

#[test]
fn programs_that_take_locks_are_unharmed_by_attaches_even_when_ctxtop_is_killed() {
    assert_each_is_unharmed(&["malloc", "dlopen", "threads"]);
}

#[test]
fn programs_that_compute_or_take_signals_are_unharmed_by_attaches_even_when_ctxtop_is_killed() {
    assert_each_is_unharmed(&["sums", "signals"]);
}
