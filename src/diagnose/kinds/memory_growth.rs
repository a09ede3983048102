use super::Kind;
use crate::diagnose::{Detail, Detector, Finding, Fix, Level};
use crate::event::{Code, Purpose};
use crate::text;
use crate::world::ledger::Step;
use crate::world::{Account, Process};

pub static KIND: Kind = Kind {
    name: "memory-growth",
    meaning: "One line's memory, streams or modules keep growing at a steady pace, and are never given back. Growth that slows down or stops is only warm-up.",
    harm: "keeps growing",
    symptom: "Memory use climbs for as long as the program runs",
    fix: Fix {
        advice: "Find what keeps the line's results alive, such as a list, a cache with no limit or a loss that still has its graph, and let go of them.",
        changes: &[],
    },
    errors: &[Code::OUT_OF_MEMORY],
    example: "",
    detector: || Box::new(MemoryGrowth),
};

/// Growth is judged once it has gone on for this many microseconds, in this many rises, and by this much.
const SHORTEST: u64 = 4_000_000;
const FEWEST_RISES: u64 = 10;
const LEAST_BYTES: u64 = 8 << 20;
const LEAST_COUNT: u64 = 64;
/// Its last third must have at least this share of the pace of the third before.
const SLOWEST: f64 = 2.0 / 3.0;
/// A script has no clock, so there the same step must only have been taken this often.
const SCRIPTED_RISES: u64 = 5;

struct MemoryGrowth;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Bytes, or streams or modules. In a script, for each time.
    pub per_second: f64,
    /// If nothing else takes any of the GPU. In a script, times.
    pub seconds_until_full: Option<f64>,
}

fn per_second(from: Step, to: Step) -> f64 {
    to.level.saturating_sub(from.level) as f64 * 1e6 / to.time.saturating_sub(from.time).max(1) as f64
}

/// Returns how fast it grows, if it still does so steadily.
fn rate(account: &Account, now: u64) -> Option<f64> {
    let growth = &account.growth;
    rate_since(account, growth.first(), now).or_else(|| rate_since(account, growth.resumed()?, now))
}

fn rate_since(account: &Account, first: Step, now: u64) -> Option<f64> {
    let latest = account.growth.latest;
    let grown = latest.level.saturating_sub(first.level);
    if account.call.is_scripted() {
        if latest.rises < SCRIPTED_RISES || account.purpose.is_inferred() {
            return None;
        }
        return Some(grown as f64 / (latest.rises - 1) as f64);
    }
    let length = latest.time.saturating_sub(first.time);
    let least = if account.purpose.is_inferred() { LEAST_COUNT } else { LEAST_BYTES };
    let has_stopped = now.saturating_sub(latest.time) > length / 5;
    if length < SHORTEST || latest.rises + 1 < first.rises + FEWEST_RISES || grown < least || has_stopped {
        return None;
    }
    let early = account.growth.at(first.time + length / 3);
    let late = account.growth.at(latest.time - length / 3);
    let goes_on = late.rises >= early.rises + 2 && latest.rises >= late.rises + 2;
    let is_steady = per_second(late, latest) >= SLOWEST * per_second(early, late);
    if goes_on && is_steady { Some(per_second(early, latest)) } else { None }
}

/// Returns what is left of the account's GPU, by what this process takes of it.
fn room(process: &Process, account: &Account) -> Option<u64> {
    if !account.purpose.is_in_nvml() || account.amount.bytes == 0 {
        return None;
    }
    let device = account.device?;
    Some(process.devices.get(&device)?.bytes?.saturating_sub(process.ledger.on(device)?.total()))
}

fn finding(process: &Process, account: &Account, rate: f64) -> Finding {
    let owner = account.call.owner();
    let level = account.level();
    let is_scripted = account.call.is_scripted();
    let bytes_rate = rate * account.amount.bytes as f64 / level as f64;
    let pace =
        Pace { per_second: rate, seconds_until_full: room(process, account).map(|room| room as f64 / bytes_rate) };
    let unit = if is_scripted { "each time" } else { "a second" };
    let what = if account.purpose == Purpose::Pinned { "pinned host memory" } else { "memory" };
    let mut summary = if account.purpose.is_inferred() {
        format!("{owner} keeps making {} here, {rate:.1} {unit}, and has {level} now.", account.purpose.word())
    } else {
        format!(
            "{owner}'s {what} from this line keeps growing, by {} {unit}, and is {} now.",
            text::bytes(rate as u64),
            text::bytes(level)
        )
    };
    match pace.seconds_until_full {
        Some(times) if is_scripted => summary += &format!(" The GPU has room for {} more.", times as u64),
        Some(seconds) => {
            summary += &format!(
                " At that pace the GPU is full in {}, or sooner if others use it.",
                text::duration((seconds * 1e6) as u64)
            )
        }
        None => {}
    }
    let inferred = Some(format!("{} rises, none of which was given back", account.growth.latest.rises));
    Finding {
        device: account.device,
        detail: Detail::Growth(pace),
        inferred,
        ..Finding::new(&KIND, Level::Note, Some(&account.call), summary)
    }
}

impl Detector for MemoryGrowth {
    fn current_findings(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        let state = process.settled();
        let mut findings = Vec::new();
        for account in state.ledger.accounts() {
            // Only the agent's totals outlast a gap.
            let is_sure = process.gaps.lost() == 0 || state.ledger.is_counted && !account.purpose.is_inferred();
            if is_sure && let Some(rate) = rate(account, state.time) {
                findings.push(finding(state, account, rate));
            }
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnose::{Analysis, Finding};
    use crate::event::{Author, Event, Op, Origin, What};
    use crate::lab::Lab;
    use std::sync::Arc;

    /// A program whose one line makes the script's resources, at these times in milliseconds, and which then runs on.
    fn findings(step: &str, times: impl Iterator<Item = u64> + Clone, until: u64) -> Vec<Finding> {
        let text = format!("a: cudaSetDevice 0\n{}", format!("{step}\n").repeat(times.clone().count()));
        let events = Lab::rehearse(&crate::script::parse("t", &text).unwrap()).0;
        let mut analysis = Analysis::new(0);
        let mut times = times;
        let mut time = 0;
        let mut site = None;
        for mut event in events {
            if let What::Call { op: Op::Make { .. }, .. } = &event.what
                && let Some(origin) = &event.origin
            {
                let mut real: Origin = (**origin).clone();
                real.caller.author = Author::User;
                event.origin = Some(site.get_or_insert(Arc::new(real)).clone());
                time = 1000 * times.next().unwrap();
            }
            analysis.push(&Event { time, ..event });
        }
        analysis.push(&Event::about(crate::event::Pid::new(1), 1000 * until, What::ExitBegan));
        analysis.findings()
    }

    #[test]
    fn steady_growth_has_its_rate_and_the_time_that_is_left() {
        let found = findings("a: alloc x 32MiB", (0..120).map(|turn| 100 * turn), 12_000);
        let pace = found[0].pace().unwrap();
        assert_eq!(((pace.per_second / 1048576.0).round(), pace.seconds_until_full.unwrap().round()), (320.0, 434.0));
        assert!(
            findings("a: stream s", (0..200).map(|turn| 50 * turn), 10_000)[0]
                .summary
                .contains("streams here, 20.0 a second")
        );
    }

    #[test]
    fn a_leak_is_found_after_a_burst_and_after_a_long_pause() {
        for start in [0, 600_000] {
            let times = std::iter::repeat_n(0, 1000).chain((0..120).map(move |turn| start + 50 * turn));
            let found = findings("a: alloc x 1MiB", times, start + 6000);
            assert_eq!((found[0].pace().unwrap().per_second / 1048576.0).round(), 20.0);
        }
    }

    #[test]
    fn warm_up_is_no_growth() {
        let steady = (0..120).map(|turn| 100 * turn);
        let slowing = (0..40).map(|turn| (1.3f64.powi(turn)) as u64);
        assert!(findings("a: alloc x 32MiB", steady.clone(), 20_000).is_empty());
        assert!(findings("a: alloc x 32MiB", steady.clone().take(20), 2000).is_empty());
        assert!(findings("a: alloc x 32MiB", slowing, 28_000).is_empty());
        assert!(findings("a: alloc x 32MiB\na: free x", steady, 12_000).is_empty());
    }
}
