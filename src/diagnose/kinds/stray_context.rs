use super::Kind;
use crate::diagnose::{Detector, Finding, Level};
use crate::event::{Code, Ordinal};
use crate::text;
use crate::world::{Context, Process};
use std::collections::BTreeSet;

pub static KIND: Kind = Kind {
    name: "stray-context",
    meaning: "A context is activated on a device where the process does no work, typically by every rank on GPU 0. It takes hundreds of MiB from whoever does work there.",
    fix: "Select the device before anything else touches CUDA, on every thread, or give each rank only its own GPU with CUDA_VISIBLE_DEVICES.",
    errors: &[Code::OUT_OF_MEMORY],
    detector: || Box::new(StrayContext),
};

struct StrayContext;

impl Detector for StrayContext {
    fn standing(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        if process.lost_lifecycle + process.lost_other > 0 {
            return Vec::new();
        }
        let busy: &BTreeSet<Ordinal> = &process.worked_on;
        let judge = |context: &Context| {
            let (made, device) =
                (context.made.as_ref()?, context.device.filter(|device| !busy.is_empty() && !busy.contains(device))?);
            let gpus = text::list(busy.iter().map(|device| format!("GPU {device}")));
            let summary =
                format!("{} activated a context on GPU {device}, but the process works only on {gpus}.", made.owner());
            let inferred = Some(format!("no allocation, copy or launch was seen on GPU {device}"));
            Some(Finding {
                inferred,
                ..Finding::new(&KIND, Level::Hazard, Some(made), summary).about(Some(context)).precursor()
            })
        };
        process.settled().contexts.values().filter(|context| context.is_alive()).filter_map(judge).collect()
    }
}
