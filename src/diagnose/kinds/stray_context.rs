use super::Kind;
use crate::diagnose::{Change, Detector, Finding, Fix, Level};
use crate::event::Code;
use crate::text;
use crate::world::Process;

pub static KIND: Kind = Kind {
    name: "stray-context",
    meaning: "A context is activated on a device where the process does no work, typically by every rank on GPU 0. It takes hundreds of MiB from whoever does work there.",
    harm: "never used",
    symptom: "Every rank has memory on GPU 0",
    fix: Fix {
        advice: "Select the device before anything else touches CUDA, on every thread, or give each rank only its own GPU with CUDA_VISIBLE_DEVICES.",
        changes: &[(Change::DropCause, "do not activate the other GPU")],
    },
    errors: &[Code::OUT_OF_MEMORY],
    example: "",
    detector: || Box::new(StrayContext),
};

struct StrayContext;

impl Detector for StrayContext {
    fn standing(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        let busy = &process.worked_on;
        if process.gaps.lost() > 0 || busy.is_empty() {
            return Vec::new();
        }
        let mut findings = Vec::new();
        for context in process.settled().live_contexts() {
            if let (Some(made), Some(device)) = (&context.made, context.device)
                && !busy.contains(&device)
            {
                let gpus = text::list(busy.iter().map(|device| format!("GPU {device}")));
                let summary = format!(
                    "{} activated a context on GPU {device}, but the process works only on {gpus}.",
                    made.owner()
                );
                let inferred = Some(format!("no allocation, copy or launch was seen on GPU {device}"));
                let finding = Finding::new(&KIND, Level::Hazard, Some(made), summary).about(Some(context)).precursor();
                findings.push(Finding { inferred, ..finding });
            }
        }
        findings
    }
}
