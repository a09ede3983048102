//! What was saved with a released version opens whole. The files in `tests/formats` never change.

use crate::findings::assert_extracts;
use crate::screen::Terminal;
use crate::support::*;

#[test]
fn version_1_of_the_script_language() {
    assert_eq!(ctxtop(&["check", "--backend", "model", source("tests/formats/v1.ctx").to_str().unwrap()]).code, 0);
}

#[test]
fn version_1_traces_open_whole() {
    for (name, kind) in [
        ("v1-reset", "reset-under-owner"),
        ("v1-fork", "fork-after-init"),
        ("v1-late", "late-teardown"),
        ("v1-attach", "reset-under-owner"),
    ] {
        let trace = source(&format!("tests/formats/{name}.trace"));
        let report = json(&ctxtop(&["report", "--format", "json", trace.to_str().unwrap()]).out);
        assert!(
            !report["warnings"].to_string().contains("trace")
                && faults(&report)[0]["kind"] == kind
                && blames(faults(&report)[0], "culprit"),
            "{name}"
        );
        assert_extracts(trace.to_str().unwrap(), kind);
    }
}

#[test]
fn a_cut_trace_says_so_and_passes_no_gate() {
    let (scratch, whole) = (Scratch::new(), std::fs::read(source("tests/formats/v1-reset.trace")).unwrap());
    let done = ctxtop(&["report", "--fail-on", "broken", &scratch.write("cut", &whole[..40])]);
    assert!(done.code == 125 && done.out.contains("The trace is cut off after 0 events"), "{}", done.out);
}

#[test]
fn a_trace_replays_and_its_finding_becomes_a_script_on_screen() {
    let mut terminal = Terminal::open(&["replay", source("tests/formats/v1-reset.trace").to_str().unwrap()], 100, 30);
    terminal
        .press("", "1 broken")
        .press("\r", "cuDevicePrimaryCtxReset_v2")
        .press("x", "driver model")
        .press("\x1b[F", "a new process");
}
