//! A finding in words. The report and the screen show the same ones.

use crate::diagnose::{CallRole, Delay, Finding, Shortage};
use crate::event::calls::{Class, Work};
use crate::event::{Origin, Pid};
use crate::script::course;
use crate::text;

const LISTED_HOLDERS: usize = 5;
const LISTED_TESTS: usize = 3;

pub fn finding_heading(finding: &Finding) -> String {
    let shown = finding.pids.iter().take(4).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let pids = match finding.pids.len() {
        1 => format!("pid {shown}"),
        count @ 5.. => format!("{count} processes (pids {shown}, ...)"),
        _ => format!("pids {shown}"),
    };
    let mut heading = format!("{}  {}  {pids}", finding.level.word(), finding.kind.name);
    if let Some(device) = finding.device {
        heading += &format!(", GPU {device}");
    }
    let (times, capped) = finding.times();
    if times > finding.pids.len() {
        heading += &format!(", {times}{} times", if capped { " or more" } else { "" });
    }
    heading
}

/// How a line came to be taken for a call whose own stack has none of the user's.
fn inference(origin: &Origin) -> &'static str {
    if origin.class() == Some(Class::Use(Work::Launch)) {
        "(this line is inferred)"
    } else {
        "(inferred: this line was waiting for the thread that made the call)"
    }
}

fn site_rows(origin: &Origin) -> Vec<String> {
    let mut frames = origin.telling_frames();
    // A stripped library's frames are all alike.
    frames.dedup();
    let mut rows = Vec::new();
    for frame in frames {
        let place = if rows.is_empty() { frame.place() } else { format!("from {}", frame.place()) };
        let what = frame.source.as_deref().or(frame.function.as_deref()).unwrap_or_default();
        rows.push(format!("{place}  {}", text::shorten(what, 88usize.saturating_sub(place.len()).max(20))));
    }
    match rows.first() {
        Some(_) if origin.caller.inferred => rows.push(inference(origin).to_owned()),
        Some(_) => {}
        None => rows.push("no call stack was recorded".to_owned()),
    }
    rows
}

/// The holders that matter, each owner with its largest lines.
fn holder_rows(shortage: &Shortage, pid: Pid) -> Vec<(&'static str, String)> {
    let least = shortage.holders.first().map_or(0, |largest| largest.bytes / 200);
    let mut rows = Vec::new();
    for holder in shortage.holders.iter().take(LISTED_HOLDERS).filter(|holder| holder.bytes >= least) {
        rows.push(("held", holder.describe(pid)));
        for line in holder.lines.iter().filter(|line| line.bytes >= 4 * least) {
            rows.push(("", super::memory::share_line(line)));
        }
    }
    rows
}

/// A finding's body as labelled rows. A row with no label continues the one above.
pub fn finding_rows(finding: &Finding) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    for (role, mark) in finding.calls() {
        let is_cause = matches!(&finding.cause, Some(cause) if (cause.index, cause.pid) == (mark.index, mark.pid));
        if matches!(role, CallRole::Made | CallRole::Waited) && is_cause {
            continue;
        }
        let mut row = format!("{}  {}", mark.owner(), mark.origin.call);
        // A cause that failed itself says so, unless its row is followed by that of its failure.
        let has_own_result = role == CallRole::Cause
            && finding.delay().is_none()
            && !mark.result.is_ok()
            && finding.failed.as_ref() != Some(mark);
        if has_own_result {
            row += &format!(": {}", mark.result);
        }
        if role == CallRole::Failed && finding.shadow().is_none() {
            let more = text::list(finding.more.iter().map(|(owner, count)| format!("{count} more in {owner}")));
            row += &format!(": {}{}{more}", mark.result, if more.is_empty() { "" } else { ", and " });
        }
        if let (CallRole::Waited, Some(delay @ Delay { microseconds: 1.., .. })) = (role, finding.delay()) {
            let other = delay.others.iter().find(|(call, _)| call.index == mark.index);
            row += &format!(": {}", text::duration(other.map_or(delay.microseconds, |(_, length)| *length)));
        }
        rows.push((role.word(), row));
        if role != CallRole::Failed || !is_cause {
            for row in site_rows(&mark.origin) {
                rows.push(("", row));
            }
        }
        if let Some(test) = &mark.test
            && (role != CallRole::Failed || !is_cause)
        {
            rows.push(("", format!("in {test}")));
        }
        if (role == CallRole::Failed || has_own_result)
            && let Some(reason) = &mark.origin.driver_says
        {
            rows.push(("driver", format!("\"{reason}\"")));
        }
    }
    for test in finding.other_tests.iter().take(LISTED_TESTS) {
        rows.push(("also", format!("in {test}")));
    }
    if finding.other_tests.len() > LISTED_TESTS {
        rows.push(("", "and in more tests, listed by --format json".to_owned()));
    }
    if let (Some(shortage), Some(failed)) = (finding.shortage(), &finding.failed) {
        rows.extend(holder_rows(shortage, failed.pid));
    }
    rows.extend(finding.shadow().iter().flat_map(|shadow| super::libraries::shadow_rows(shadow)));
    let mut fix = finding.fix.advice.to_owned();
    if let Some(lesson) = course::find(finding.kind.name) {
        fix += &format!(" Try it: ctxtop play {}", lesson.name);
    }
    let basis = match &finding.inferred {
        Some(from) => format!("inferred: {from}"),
        None => "seen: these calls were all recorded".to_owned(),
    };
    rows.extend([("fix", fix), ("basis", basis)]);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Author, Caller, Frame, Holder};
    use std::sync::Arc;

    fn rows(functions: &[Option<&str>]) -> Vec<String> {
        let holder = Holder::Direct("jax".into());
        let caller = Caller { owner: "jax".into(), holder, author: Author::Package, inferred: false, depth: 0 };
        let frame = |function: &Option<&str>| {
            Arc::new(Frame { module: Some("liba.so".into()), function: function.map(Into::into), ..Frame::default() })
        };
        let frames = functions.iter().map(frame).collect();
        let origin = Origin { call: "cuMemAlloc_v2".into(), caller, frames, driver_says: None };
        site_rows(&origin).iter().map(|row| row.trim_end().to_owned()).collect()
    }

    #[test]
    fn a_library_has_a_row_for_each_function_that_it_names_and_one_if_it_names_none() {
        assert_eq!(rows(&[None, None, None]), ["liba.so"]);
        assert_eq!(rows(&[Some("grow"), Some("allocate")]), ["liba.so  grow", "from liba.so  allocate"]);
    }
}
