use super::Kind;
use crate::diagnose::finding::Root;
use crate::diagnose::{Call, Detector, Finding, Fix, Level};
use crate::event::Code;
use crate::text;
use crate::world::Mark;
use crate::world::rules::Reason;
use std::collections::BTreeSet;

pub static KIND: Kind = Kind {
    name: "sticky-error",
    meaning: "A kernel faults on the device. Launches are asynchronous, so the error surfaces in whoever calls next, and from then on in every call of the process.",
    harm: "poisoned",
    symptom: "\"an illegal memory access\" in correct code",
    fix: Fix {
        advice: "Fix the kernel, not the call that reported it. CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer shows which launch it is. Only a new process recovers.",
        changes: &[],
    },
    errors: &Code::STICKY,
    example: "",
    detector: || Box::new(StickyError),
};

struct StickyError;

impl Detector for StickyError {
    fn explain_failed_call(&self, call: &Call<'_>, _reason: Option<&Reason>) -> Option<Finding> {
        let Call { process, mark, .. } = *call;
        if !mark.result.is_sticky() {
            return None;
        }
        let launches: Vec<Mark> = process.launches.marks();
        let owners: BTreeSet<_> = launches.iter().map(Mark::owner).collect();
        let who = match owners.len() {
            0 => "A kernel whose launch was not seen".to_owned(),
            _ if process.launches.has_more => {
                format!("A kernel of {}, or one whose launch is no longer listed,", text::list(&owners))
            }
            1 => format!("A kernel of {}", text::list(&owners)),
            _ => format!("A kernel of one of {}", text::list(&owners)),
        };
        let summary = format!("{who} faulted, and the error surfaced in {}.", mark.owner());
        // Only a lone launch is the cause. Of several, none is singled out.
        let (cause, suspects) = if launches.len() == 1 && !process.launches.has_more {
            (launches.first(), Vec::new())
        } else {
            (None, launches.clone())
        };
        let inferred = Some("the launches since the last good sync".to_owned());
        let finding = Finding::new(&KIND, Level::Broken, cause, summary).about(process.workplace(mark.tid));
        Some(Finding { suspects, inferred, root: Root::Process, ..finding })
    }
}
