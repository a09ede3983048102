use super::Kind;
use crate::diagnose::finding::Root;
use crate::diagnose::{Call, Change, Detector, Finding, Fix, Level};
use crate::event::{Code, Op};
use crate::world::rules::Reason;
use crate::world::{Entry, Move};

pub static KIND: Kind = Kind {
    name: "no-current-context",
    meaning: "A thread calls the driver with an empty context stack. Each thread has a stack of its own, and a new thread's starts empty.",
    harm: "no context",
    symptom: "\"invalid device context\"",
    fix: Fix {
        advice: "Make the context that the work belongs to current on this thread first: push it around the work, and pop it after. If that is a primary context, cudaSetDevice with its GPU does too.",
        changes: &[(Change::PushAroundFailure, "make a context current on that thread")],
    },
    errors: &[Code::INVALID_CONTEXT],
    example: "",
    detector: || Box::new(NoCurrentContext),
};

struct NoCurrentContext;

impl Detector for NoCurrentContext {
    fn explain_failed_call(&self, call: &Call<'_>, reason: Option<&Reason>) -> Option<Finding> {
        let Call { process, op, mark, .. } = *call;
        let Some(Reason::EmptyStack(last)) = reason else { return None };
        if *op == Op::Pop {
            return None;
        }
        let owner = mark.owner();
        let thread = process.thread_name(mark.tid);
        let Some(last) = last else {
            let summary =
                format!("{owner} called the driver on a thread ({thread}) on which no context had been made current.");
            let elsewhere = process.threads.values().find_map(|thread| thread.top());
            let finding = Finding::new(&KIND, Level::Broken, Some(mark), summary)
                .about(elsewhere.and_then(|entry| process.context_of(entry)));
            return Some(Finding {
                root: Root::Thread(mark.tid),
                contexts: Vec::new(),
                ..finding.made(elsewhere.and_then(Entry::placer))
            });
        };
        let deed = if last.how == Move::Destroy { "destroyed" } else { "popped" };
        let summary = format!(
            "{} {deed} the last context of a thread ({thread}), and {owner} then called the driver there.",
            last.by.owner()
        );
        Some(
            Finding::new(&KIND, Level::Broken, Some(&last.by), summary)
                .about(process.context_of(&last.entry))
                .made(last.entry.placer()),
        )
    }
}
