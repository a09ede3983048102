//! What ctxtop could not see or explain is said, and never passes.

use crate::support::*;
use nix::sys::signal::Signal;

/// Runs a case of `hostile.c` with ctxtop stopped during its flood.
fn flooded(case: &str, format: &str) -> Done {
    let mut run = Running::start(&mut command(
        CTXTOP,
        &["run", "--format", format, "--fail-on", "broken", &built("hostile"), case],
    ));
    let maps = format!("/proc/{}/maps", run.pid());
    eventually("ctxtop has the region", || std::fs::read_to_string(&maps).unwrap().contains("memfd:ctxtop"));
    signal(run.child.id(), Signal::SIGSTOP);
    eventually("ctxtop stops", || state(run.child.id()) == 'T');
    run.go_on();
    run.await_ready();
    signal(run.child.id(), Signal::SIGCONT);
    run.finish()
}

#[test]
fn a_flood_of_allocations_is_no_pass() {
    let done = flooded("healthy-flood", "text");
    assert!(
        done.code == 125 && done.err.contains("were overwritten") && !done.err.contains("No findings"),
        "{}",
        done.err
    );
}

#[test]
fn a_fault_after_a_flood_is_found_or_admitted_and_never_called_seen() {
    let done = flooded("flood", "json");
    let report = json(&done.err);
    assert_eq!(done.code, if faults(&report).is_empty() { 125 } else { 3 });
    for found in faults(&report) {
        assert!(found["basis"] == "inferred" && blames(found, "culprit hostile"), "{found:#}");
    }
}

#[test]
fn tight_limits_are_no_pass() {
    for limit in ["-f 5000", "-v 12000"] {
        let line = format!("ulimit {limit}; exec \"$0\" over-release faulty");
        let done = ctxtop(&["run", "--fail-on", "broken", "sh", "-c", &line, &built("kinds")]);
        assert!(done.code == 125 && done.out == "709\n" && done.err.contains("ulimit"), "{limit}: {}", done.err);
    }
}

#[test]
fn a_jump_out_of_a_call_and_a_reloaded_driver_hide_no_fault() {
    for program in [&[&built("hostile"), "jump"][..], &[&built("reload")]] {
        let (_, report) = watched(program);
        assert!(faults(&report).len() == 1 && faults(&report)[0]["kind"] == "reset-under-owner", "{report:#}");
    }
}

#[test]
fn an_unexplained_failure_is_admitted_in_the_drivers_own_words() {
    let text = ctxtop(&["run", &built("conduct"), "arguments"]).err.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains(r#"The driver says: "The sum is \u{1b}[2Jtoo large""#), "{text}");
    assert!(text.ends_with("No fault was found, but cuSumOfAll failed with 12345, and why is unknown."), "{text}");
}

#[test]
fn a_finding_quotes_the_driver_and_its_trace_keeps_that() {
    let scratch = Scratch::new();
    let text = ctxtop(&["run", "--trace", &scratch.path("t"), &built("kinds"), "odd-stream", "faulty"]).err;
    assert!(text.contains("driver  \"The stream belongs to another context\""), "{text}");
    let found = &report_of(&scratch.path("t"))["findings"][0];
    assert!(
        found["failed"]["driver_says"] == "The stream belongs to another context"
            && found["cause"]["driver_says"].is_null()
    );
}
