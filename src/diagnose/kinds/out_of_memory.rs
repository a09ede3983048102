use super::Kind;
use crate::diagnose::finding::Root;
use crate::diagnose::shortage::{Holder, Shortage, Who};
use crate::diagnose::{Call, Detail, Detector, Finding, Fix, Level, MOST};
use crate::event::{Code, Name, Op, Purpose, ResourceKind, Work};
use crate::text;
use crate::world::rules::Reason;
use crate::world::{Mark, Phase, Process, Share};
use std::collections::BTreeMap;

pub static KIND: Kind = Kind {
    name: "out-of-memory",
    meaning: "An allocation fails, and its caller does not go on to succeed, even with less. Frameworks keep what they have reserved in pools of their own, so the one that fails is often not the one that has the memory. It may surface as cuBLAS's or cuDNN's own error.",
    harm: "none left",
    symptom: "\"out of memory\" with little allocated, or CUBLAS_STATUS_ALLOC_FAILED",
    fix: fix("Have the largest holder free what it no longer needs before the failed call, or ask for less."),
    errors: &[Code::OUT_OF_MEMORY],
    example: "",
    detector: || Box::<OutOfMemory>::default(),
};

const fn fix(advice: &'static str) -> Fix {
    Fix { advice, changes: &[] }
}

static JAX: Fix = fix(
    "JAX reserves 75% of the GPU at its first operation, and gives none back. Before it starts, set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_CLIENT_MEM_FRACTION (XLA_PYTHON_CLIENT_MEM_FRACTION in older versions).",
);
static TENSORFLOW: Fix = fix(
    "TensorFlow reserves nearly all of the GPU as it starts. Before that, set TF_FORCE_GPU_ALLOW_GROWTH=true, or call tf.config.experimental.set_memory_growth.",
);
static TORCH: Fix = fix(
    "PyTorch keeps freed tensors' memory in its cache. Drop the tensors that are no longer needed, and call torch.cuda.empty_cache() before the other owner allocates.",
);
static TORCH_ALONE: Fix = fix(
    "PyTorch has emptied its own cache already. Keep fewer tensors alive, or use a smaller batch. If it reserves far more than it has allocated, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
);
static CUPY: Fix = fix(
    "CuPy keeps freed arrays' memory in its pool. Drop the arrays that are no longer needed, and call cupy.get_default_memory_pool().free_all_blocks(), or cap the pool with CUPY_GPU_MEMORY_LIMIT.",
);
static RMM: Fix = fix(
    "RMM's pool keeps all that it has reserved. Give rmm.reinitialize a smaller initial_pool_size and a maximum_pool_size, or let the other libraries allocate from that pool.",
);
static CONTEXTS: Fix =
    fix("Each context takes about half a GiB. Destroy those that are no longer needed, or share the primary context.");
static OTHER_PROCESS: Fix =
    fix("Another process has the memory. Stop it or wait for it, or choose another GPU with CUDA_VISIBLE_DEVICES.");
static TOO_LARGE: Fix = fix("Ask for less: check the size's calculation, or split the work into parts.");
static UNKNOWN: Fix =
    fix("Look for other processes with nvidia-smi while it runs, and for a limit that MPS or a scheduler has set.");

/// A process that fails within this many microseconds has not got over it, whatever little it did since.
const SOON: u64 = 5_000_000;
/// A later allocation that is smaller by more than this factor may be only the error's own handling.
const MUCH_SMALLER: u64 = 8;

struct Failure {
    finding: Finding,
    requested: u64,
    /// Its owner has since done a little work.
    went_on: bool,
}

/// Each owner's latest failure, until it has recovered.
#[derive(Default)]
struct OutOfMemory(BTreeMap<Name, Failure>);

fn fix_for(holder: &Holder, failed: &Mark) -> &'static Fix {
    let (pid, owner) = match &holder.who {
        Who::Owner(pid, owner) => (*pid, owner),
        Who::Process(..) | Who::Unlisted => return &OTHER_PROCESS,
        Who::RestOf(pid) if *pid != failed.pid => return &OTHER_PROCESS,
        Who::RestOf(_) => return &KIND.fix,
        Who::Unseen => return &UNKNOWN,
    };
    match &**owner {
        _ if holder.lines.first().is_some_and(|line| line.purpose == Purpose::Contexts) && pid == failed.pid => {
            &CONTEXTS
        }
        "jax" => &JAX,
        "tensorflow" => &TENSORFLOW,
        "torch" if pid == failed.pid && owner == failed.owner() => &TORCH_ALONE,
        "torch" => &TORCH,
        "cupy" => &CUPY,
        "rmm" | "librmm" => &RMM,
        _ if pid != failed.pid => &OTHER_PROCESS,
        _ => &KIND.fix,
    }
}

fn summary(shortage: &Shortage, failed: &Mark) -> String {
    let wish = match shortage.requested {
        Some(bytes) => format!("{} asked for {}", failed.owner(), text::bytes(bytes)),
        None => format!("{}'s {} found no room", failed.owner(), failed.origin.call),
    };
    let card = shortage.capacity.map_or("the GPU".to_owned(), |bytes| format!("the GPU's {}", text::bytes(bytes)));
    if shortage.is_hopeless() {
        return format!("{wish}, which is more than {card}.");
    }
    let Some(largest) = shortage.holders.first() else { return format!("{wish}.") };
    let verb = if largest.lines.first().is_some_and(Share::is_pooled) { "had reserved" } else { "held" };
    let name = if largest.who == Who::Owner(failed.pid, failed.owner().clone()) {
        "it".to_owned()
    } else {
        largest.name(failed.pid)
    };
    format!("{wish} while {name} {verb} {} of {card}.", text::bytes(largest.bytes))
}

fn finding(call: &Call<'_>, requested: Option<u64>) -> Finding {
    let Call { world, process, op, mark } = *call;
    let device = match *op {
        Op::Retain { device, .. } | Op::Create { device, .. } | Op::GreenCreate { device, .. } => Some(device),
        _ => process.workplace(mark.tid).and_then(|context| context.device),
    };
    let shortage = Shortage::of(world, process, device, requested);
    let (cause, fix) = match shortage.holders.first() {
        _ if shortage.is_hopeless() => (Some(mark), &TOO_LARGE),
        Some(largest) => (largest.lines.first().map(|line| &line.call), fix_for(largest, mark)),
        None => (None, &UNKNOWN),
    };
    let inferred = match shortage.holders.first().map(|largest| &largest.who) {
        Some(Who::Process(..) | Who::Unlisted) => Some("NVML, read just after the failure".to_owned()),
        Some(Who::Unseen) => Some("the GPU's size, since what was seen would have left room".to_owned()),
        _ => None,
    };
    let found = Finding::new(&KIND, Level::Broken, cause, summary(&shortage, mark)).hurting([mark.owner().clone()]);
    let root = Root::Owner(mark.owner().clone());
    Finding {
        fix,
        device,
        failed: Some(mark.clone()),
        root,
        inferred,
        detail: Detail::Shortage(Box::new(shortage)),
        ..found
    }
}

impl Detector for OutOfMemory {
    fn claim_failed_call(&mut self, call: &Call<'_>, reason: Option<&Reason>) -> bool {
        if call.mark.result != Code::OUT_OF_MEMORY || !matches!(reason, None | Some(Reason::TooLarge)) {
            return false;
        }
        let requested = match *call.op {
            // These lack the host's memory, or address space.
            Op::Make { kind: ResourceKind::Pinned | ResourceKind::Managed, .. } | Op::Init | Op::Push { .. } => {
                return false;
            }
            Op::Use { work: Work::Other, .. } if call.mark.origin.row().is_none_or(|row| row.costs().is_none()) => {
                return false;
            }
            Op::Make { bytes: bytes @ 1.., .. } => Some(bytes),
            _ => None,
        };
        if self.0.len() < MOST {
            let failure =
                Failure { finding: finding(call, requested), requested: requested.unwrap_or(0), went_on: false };
            self.0.insert(call.mark.owner().clone(), failure);
        }
        true
    }

    fn on_successful_call(&mut self, call: &Call<'_>) {
        let Call { process, op, mark, .. } = *call;
        let Some(failure) = self.0.get_mut(mark.owner()) else { return };
        let is_retry = failure.finding.failed.as_ref().is_some_and(|failed| failed.origin.call == mark.origin.call);
        match *op {
            Op::Make { kind, bytes, .. } if kind.is_device_memory() && bytes < failure.requested / MUCH_SMALLER => {
                failure.went_on = true
            }
            Op::Make { kind, .. } if kind.is_device_memory() && failure.requested > 0 => {
                _ = self.0.remove(mark.owner())
            }
            _ if is_retry => _ = self.0.remove(mark.owner()),
            _ if process.phase > Phase::Running => {}
            Op::Make { bytes: 1.., .. } | Op::Use { work: Work::Launch, .. } => failure.went_on = true,
            _ => {}
        }
    }

    fn current_findings(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        for Failure { finding, went_on, .. } in self.0.values() {
            let Some(failed) = &finding.failed else { continue };
            // Its recovery may be among the events that were lost.
            if !went_on && !process.gaps.may_lie_in(failed.index..u64::MAX) {
                findings.push(finding.clone());
            } else if process.has_failed() && process.settled().time.saturating_sub(failed.time) < SOON {
                findings.push(Finding {
                    inferred: Some("the process failed soon after this call".to_owned()),
                    ..finding.clone()
                });
            }
        }
        findings
    }
}
