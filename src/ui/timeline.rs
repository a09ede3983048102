//! Events as rows of text, and the search through them.

use super::theme::{BAD, faint, owner, plain, styled};
use crate::event::{Event, Op, Seen, Watch, What};
use crate::text;
use crate::world::{History, World, why};
use ratatui::text::Line;

/// A search looks through at most this many events, so that a rare word cannot freeze the screen.
pub const REACH: u64 = 200_000;

/// What an event that is no call says, if it is worth a row.
fn remark(what: &What) -> Option<String> {
    Some(match what {
        What::Process { name, watch: Watch::FromStart | Watch::Attached, .. } => format!("{name} is watched from here"),
        What::Process { name, .. } => format!("{name} starts"),
        What::ThreadEnded => "thread ends".to_owned(),
        What::ExitBegan => "exit begins".to_owned(),
        What::DriverShutDown => "CUDA has shut down".to_owned(),
        What::Ended(ending) => format!("process {ending}"),
        What::Open(_) => "a push stays open".to_owned(),
        What::Lost { lifecycle, other } => format!("{} events were overwritten", lifecycle.saturating_add(*other)),
        What::Seen(Seen::Entry { .. }) => "a stack entry is restored from a snapshot".to_owned(),
        _ => return None,
    })
}

/// Words that must all occur in an event: in its owner, call, result, file, pid or thread.
#[derive(Default)]
pub struct Filter {
    pub text: String,
    words: Vec<String>,
}

impl Filter {
    pub fn new(text: &str) -> Filter {
        Filter { text: text.trim().to_owned(), words: text.split_whitespace().map(str::to_owned).collect() }
    }

    pub fn keeps(&self, event: &Event) -> bool {
        let result = match &event.what {
            What::Call { result, .. } => Some(*result),
            what if remark(what).is_some() => None,
            _ => return false,
        };
        self.words.iter().all(|word| {
            let has = |text: &str| {
                text.as_bytes().windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
            };
            let (file, line) = word.rsplit_once(':').map_or(("", None), |(file, line)| (file, line.parse().ok()));
            let in_origin = event.origin.as_ref().is_some_and(|origin| {
                let at_site = |frame: &crate::event::Frame| {
                    frame.file.as_deref().is_some_and(|path| {
                        has(text::file_name(path)) || line.is_some() && frame.line == line && path.ends_with(file)
                    })
                };
                has(&origin.call) || has(origin.owner()) || origin.user_frames().take(3).any(at_site)
            });
            in_origin
                || result.map_or_else(
                    || remark(&event.what).is_some_and(|text| has(&text)),
                    |result| !result.is_ok() && (has("failed") || result.name().is_some_and(has)),
                )
                || word.parse().is_ok_and(|number: u32| number == event.pid.0 || number == event.tid.0)
        })
    }

    /// Matching events before `index`, newest first.
    pub fn before<'a>(&'a self, history: &'a History, index: u64) -> impl Iterator<Item = (u64, Event)> + 'a {
        history.events_before(index, REACH, |event| self.keeps(event))
    }

    pub fn from<'a>(&'a self, history: &'a History, index: u64) -> impl Iterator<Item = (u64, Event)> + 'a {
        history.events_from(index).take(REACH as usize).filter(|(_, event)| self.keeps(event))
    }
}

/// `timed` adds the time, the thread and the site, which a script's own panel makes needless.
pub fn row(world: &World, event: &Event, timed: bool) -> Line<'static> {
    let process = world.process(event.pid);
    let mut spans = Vec::new();
    if timed {
        spans.push(faint(format!("{:8.3}s {:<7} ", event.time as f64 / 1e6, event.tid.0)));
    }
    let (What::Call { op, result }, Some(origin)) = (&event.what, &event.origin) else {
        spans.push(faint(remark(&event.what).unwrap_or_default()));
        return spans.into();
    };
    let detail = match *op {
        Op::Make { bytes: bytes @ 1.., .. } => format!(" {}", text::bytes(bytes)),
        Op::Push { context } | Op::Set { context } | Op::Destroy { context } => {
            process.map_or_else(String::new, |process| format!(" {}", why::context_name(process, context)))
        }
        Op::Retain { device: device @ 1.., .. }
        | Op::Release { device: device @ 1.., .. }
        | Op::Reset { device: device @ 1.., .. } => format!(" GPU {device}"),
        _ => String::new(),
    };
    spans.extend([owner(origin.owner()), plain(format!(" {}{detail}", origin.call))]);
    spans.extend((!result.is_ok()).then(|| styled(format!(" {result}"), BAD)));
    // A shorter call is no reason for anyone to wait.
    if let Some(took @ 10_000..) = event.span.microseconds() {
        spans.push(plain(format!(" took {:.2} s", took as f64 / 1e6)));
    }
    spans.extend(timed.then(|| faint(format!("  {}", origin.place()))));
    spans.into()
}
