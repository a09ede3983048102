//! The report for CI systems: a test case for each finding, and one for each process.

use super::{Report, blind_spot, plain, status};
use crate::diagnose::Level;
use crate::event::Watch;
use crate::text::clean;

struct Case {
    class: String,
    name: String,
    /// The element that says what went wrong, with its message and its text.
    outcome: Option<(&'static str, String, String)>,
}

fn escape(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(clean).collect();
    lines
        .join("\n")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&apos;")
}

fn cases(report: &Report<'_>) -> Vec<Case> {
    let threshold = report.fail_on.unwrap_or(Level::Hazard);
    let hidden = report.hidden.iter().flat_map(|entry| &entry.findings).map(|finding| (finding, true));
    let findings = report.findings.iter().map(|finding| (finding, false)).chain(hidden).map(|(finding, suppressed)| {
        let element = if suppressed {
            "skipped"
        } else if finding.level >= threshold {
            "failure"
        } else {
            "system-out"
        };
        let place = finding.lead().map_or_else(String::new, |lead| format!(" at {}", lead.origin.place()));
        Case {
            class: format!("ctxtop.{}", finding.level.word()),
            name: format!("{}{place}", finding.kind.name),
            outcome: Some((element, finding.summary.clone(), plain::finding(finding))),
        }
    });
    let processes =
        report.world.tree().into_iter().filter(|(depth, process)| *depth == 0 || process.watch != Watch::NoCuda).map(
            |(_, process)| {
                let outcome = blind_spot(process)
                    .map(|reason| ("error", reason))
                    .or_else(|| (!process.is_watched()).then(|| ("skipped", status(process))));
                Case {
                    class: "ctxtop.process".to_owned(),
                    name: format!("{} is watched", process.name),
                    outcome: outcome.map(|(element, reason)| (element, reason, String::new())),
                }
            },
        );
    findings.chain(processes).collect()
}

pub(super) fn render(report: &Report<'_>) -> String {
    let cases = cases(report);
    let count = |wanted: &str| {
        cases.iter().filter(|case| case.outcome.as_ref().is_some_and(|(element, ..)| *element == wanted)).count()
    };
    let totals =
        format!(r#"name="ctxtop" tests="{}" failures="{}" errors="{}""#, cases.len(), count("failure"), count("error"));
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals} skipped=\"{}\">\n",
        count("skipped")
    );
    for Case { class, name, outcome } in &cases {
        let inside = match outcome {
            Some(("system-out", _, text)) => format!("<system-out>{}</system-out>", escape(text)),
            Some((element, message, text)) => {
                format!(r#"<{element} message="{}">{}</{element}>"#, escape(&clean(message)), escape(text))
            }
            None => String::new(),
        };
        xml += &format!("    <testcase classname=\"{class}\" name=\"{}\">{inside}</testcase>\n", escape(&clean(name)));
    }
    xml + &format!("    <system-out>{}</system-out>\n  </testsuite>\n</testsuites>\n", escape(&plain::render(report)))
}
