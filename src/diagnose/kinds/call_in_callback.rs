use super::Kind;
use crate::diagnose::merge::add_or_repeat;
use crate::diagnose::{Call, Detector, Finding, Fix, Level};
use crate::event::Code;
use crate::world::Process;
use crate::world::rules::Reason;

pub static KIND: Kind = Kind {
    name: "call-in-callback",
    meaning: "A host function or a stream's callback calls CUDA. The driver refuses every call from there, and since a callback has nobody to return an error to, the free or the copy silently does not happen.",
    harm: "refused",
    symptom: "\"operation not permitted\", or a leak of what a callback frees",
    fix: Fix {
        advice: "Make no CUDA call in the callback, and drop no last reference to GPU memory there. Hand the work to a thread of your own through a queue, or record an event and do it once that has passed.",
        changes: &[],
    },
    errors: &[Code::NOT_PERMITTED],
    example: "void release(void *staging) { cudaFreeHost(staging); }  // refused, so it leaks\ncudaMemcpyAsync(input, staging, size, cudaMemcpyHostToDevice, stream);\ncudaLaunchHostFunc(stream, release, staging);",
    detector: || Box::<CallInCallback>::default(),
};

#[derive(Default)]
struct CallInCallback(Vec<Finding>);

impl Detector for CallInCallback {
    /// The runtime gives up at its first question, so here a failed question is no probe.
    fn claim_failed_call(&mut self, call: &Call<'_>, _reason: Option<&Reason>) -> bool {
        let Call { process, mark, op, .. } = *call;
        if mark.result != Code::NOT_PERMITTED || !process.waits.in_callback.contains(&mark.tid) {
            return false;
        }
        let mut summary =
            format!("{} called CUDA from a host function or a stream's callback, and was refused.", mark.owner());
        if op.is_ask() && mark.origin.caller.is_runtime() {
            summary += " The runtime stopped at its first question, and never made the call that was meant.";
        }
        let finding = Finding::new(&KIND, Level::Broken, Some(mark), summary).hurting([mark.owner().clone()]);
        add_or_repeat(&mut self.0, Finding { failed: Some(mark.clone()), ..finding });
        true
    }

    fn current_findings(&self, _process: &Process, _concluded: bool) -> Vec<Finding> {
        self.0.clone()
    }
}
