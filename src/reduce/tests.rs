//! Scripts that are run on the model stand for real programs here.

use super::{Extract, extract};
use crate::diagnose::{Analysis, Finding, Level};
use crate::lab::Lab;
use crate::script;
use crate::world::History;
use proptest::prelude::*;

/// A kind of fault, and the steps that make it.
const FAULTS: [(&str, &[&str]); 5] = [
    ("reset-under-owner", &["victim: cudaMalloc x 1MiB", "culprit: reset", "victim: touch x"]),
    ("over-release", &["victim: cudaMalloc x 1MiB", "culprit: release", "victim: touch x"]),
    (
        "destroyed-under-owner",
        &["culprit: create own", "victim: cudaMalloc x 1MiB", "culprit: destroy own", "victim: touch x"],
    ),
    ("context-displaced", &["victim: create own", "victim: load k", "culprit: cudaSetDevice 0", "victim: launch k"]),
    ("no-current-context", &["victim: cudaMalloc x 1MiB", "victim@fresh: touch x"]),
];

/// Work that has no bearing on any fault. `N` stands for a name of its own.
const NOISE: [&[&str]; 3] = [
    &["create N", "alloc N 1MiB", "touch N", "free N", "destroy N"],
    &["create N", "load N", "stream N", "launch N on N", "sync", "destroy N"],
    &["create N", "pop", "push N", "sync", "destroy N"],
];

fn noise(shape: usize, number: usize) -> String {
    let name = format!("n{number}");
    NOISE[shape].iter().map(|action| format!("bystander@side: {}\n", action.replace('N', &name))).collect()
}

fn analyse(text: &str) -> Analysis {
    let (events, _) = Lab::rehearse(&script::parse("test", text).unwrap());
    let mut analysis = Analysis::with(History::new(usize::MAX));
    for event in &events {
        analysis.push(event);
    }
    analysis
}

fn findings(text: &str) -> Vec<Finding> {
    let (_, runner) = Lab::rehearse(&script::parse("test", text).unwrap());
    runner.findings(true)
}

fn extract_kind(kind: &str, text: &str) -> Extract {
    let analysis = analyse(text);
    let findings = analysis.findings();
    let finding = findings.iter().find(|finding| finding.kind.name == kind).expect("the script has that fault");
    extract(&analysis.history.past(), finding).unwrap()
}

/// Lists a script's steps, without their results and comments.
fn steps(text: &str) -> Vec<String> {
    script::parse("test", text).unwrap().steps().map(|step| step.text()).collect()
}

/// Whether these steps are a valid script whose worst finding is that one.
fn shows(steps: &[String], wanted: &Finding) -> bool {
    let Ok(script) = script::parse("test", &steps.join("\n")) else { return false };
    let (_, runner) = Lab::rehearse(&script);
    let findings = runner.findings(true);
    let Some(worst) = findings.first() else { return false };
    worst.kind == wanted.kind && worst.level == wanted.level && super::error_of(worst) == super::error_of(wanted)
}

#[test]
fn the_script_keeps_the_culprit_the_victim_and_the_error() {
    for (kind, fault) in FAULTS {
        let text = fault.join("\n");
        let real = &findings(&text)[0];
        let shown = &findings(&extract_kind(kind, &text).fault)[0];
        assert_eq!(shown.kind.name, kind);
        assert_eq!(super::error_of(shown), super::error_of(real), "{kind}");
        assert_eq!(shown.failed.as_ref().unwrap().owner(), real.failed.as_ref().unwrap().owner(), "{kind}");
        assert_eq!(shown.cause.as_ref().map(|it| it.owner()), real.cause.as_ref().map(|it| it.owner()), "{kind}");
    }
}

#[test]
fn the_fixed_script_has_no_fault_left() {
    for (kind, fault) in FAULTS {
        let extract = extract_kind(kind, &fault.join("\n"));
        let fixed = extract.fixed.as_deref().unwrap_or_else(|| panic!("{kind} has no fix"));
        assert!(findings(fixed).iter().all(|finding| finding.level == Level::Note), "{fixed}");
        assert_eq!(steps(&extract.both()), [steps(&extract.fault), steps(fixed)].concat());
    }
}

#[test]
fn a_run_too_long_to_take_whole_gives_the_same_steps() {
    let (kind, fault) = FAULTS[0];
    let references = "bystander: acquire\nbystander: release\n".repeat(1500);
    let long = format!("{}\n{references}{}", fault[0], fault[1..].join("\n"));
    assert_eq!(steps(&extract_kind(kind, &long).fault), steps(&extract_kind(kind, &fault.join("\n")).fault));
}

#[test]
fn a_lack_of_memory_is_cured_by_the_largest_holder() {
    let text = "card 8GiB\nsmall: cudaMalloc a 1MiB\nhog: cudaMalloc b 6GiB\nvictim: cudaMalloc c 4GiB";
    let extract = extract_kind("out-of-memory", text);
    assert_eq!(findings(&extract.fault)[0].kind.name, "out-of-memory");
    assert!(!extract.fault.contains("small:"), "{}", extract.fault);
    assert!(extract.fixed.unwrap().contains("hog: cudaFree"));
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_fault_among_other_work_shrinks_until_no_step_can_go(
        (kind, fault) in prop::sample::select(&FAULTS[..]),
        others in prop::collection::vec((0..4usize, 0..NOISE.len()), 0..6),
    ) {
        let mut text = String::new();
        for (at, step) in fault.iter().enumerate() {
            for (number, &(before, shape)) in others.iter().enumerate() {
                if before == at {
                    text += &noise(shape, number);
                }
            }
            text += &format!("{step}\n");
        }
        let script = extract_kind(kind, &text).fault;
        let shown = &findings(&script)[0];
        prop_assert_eq!(shown.kind.name, kind);
        prop_assert!(!script.contains("bystander"), "{}", script);
        let steps = steps(&script);
        prop_assert!(shows(&steps, shown), "{}", script);
        for at in 0..steps.len() {
            let mut shorter = steps.clone();
            let dropped = shorter.remove(at);
            prop_assert!(!shows(&shorter, shown), "`{}` can go from\n{}", dropped, script);
        }
    }
}

#[test]
fn a_race_and_a_stale_tensor_shrink_to_their_accesses_and_their_fixes_hold() {
    let start = "torch: tensor x 8MiB\ncupy: tensor y 8MiB\ntorch: stream s nonblocking\ntorch: write y\ntorch: sync\n";
    let cases = [
        ("stream-race", "torch: write x on s\ncupy: read x into y", 5),
        ("stream-race", "torch: write x\ncupy: write x on s", 4),
        ("stream-race", "cupy: read x into y on s\ntorch: del x\ntorch: tensor z 8MiB\ntorch: write z", 7),
        ("stale-tensor", "torch: del x\ncupy: read x into y on s", 4),
    ];
    for (kind, fault, steps) in cases {
        let analysis = analyse(&format!("{start}{fault}"));
        let shrunk = extract(&analysis.history.past(), &analysis.findings()[0]).unwrap();
        assert_eq!(script::parse("test", &shrunk.fault).unwrap().steps().count(), steps, "{}", shrunk.fault);
        assert_eq!(findings(&shrunk.fault)[0].kind.name, kind);
        assert!(findings(&shrunk.fixed.unwrap()).is_empty(), "{fault}");
    }
}
