use super::Kind;
use crate::diagnose::{Change, Detail, Detector, Finding, Fix, Level};
use crate::text;
use crate::world::Process;
use crate::world::blocks::StaleUse;

pub static KIND: Kind = Kind {
    name: "stale-tensor",
    meaning: "Work, or a graph's replay, uses a block that its pool has taken back. The memory is still the pool's, so no call fails, and the numbers go wrong once the block belongs to another tensor. It is looked for under --races.",
    harm: "freed under",
    symptom: "A tensor changes by itself, or a view of another library's tensor turns to garbage",
    fix: Fix {
        advice: "Keep the tensor alive for as long as its address is used. A view from from_dlpack does that by itself, and a raw pointer does not.",
        changes: &[(Change::MoveCauseLast, "free the tensor last")],
    },
    errors: &[],
    example: "",
    detector: || Box::new(StaleTensor),
};

static UNDER_GRAPH: Fix = Fix {
    advice: "A graph keeps addresses, and not tensors. Keep each tensor that it uses alive, and at its size, for as long as you replay it, or capture it again.",
    changes: &[],
};

const DOUBT: &str = "a kernel has the block's address inside a larger argument, and a read cannot be measured";

struct StaleTensor;

fn finding(stale: &StaleUse) -> Finding {
    let user = stale.by.call.owner();
    let work = if stale.is_replay { format!("A graph that {user} replays") } else { user.to_string() };
    let does = match stale.by.access.writes {
        true => "writes",
        false if stale.is_doubtful => "may use",
        false => "uses",
    };
    let size = text::bytes(stale.block.bytes);
    let mut summary =
        format!("{work} {does} a block of {size} that {}'s pool has taken back.", stale.block.made.owner());
    if let Some(tenant) = &stale.new_tenant {
        summary += &format!(" It now belongs to the tensor from {}.", tenant.origin.place());
    }
    let level = if stale.is_doubtful { Level::Note } else { Level::Hazard };
    let inferred = stale.is_doubtful.then(|| DOUBT.to_owned());
    let found = Finding::new(&KIND, level, stale.block.freed.as_ref(), summary);
    let found = found.made(Some(&stale.block.made)).hurting([user.clone()]);
    let fix = if stale.is_replay { &UNDER_GRAPH } else { &KIND.fix };
    Finding { fix, inferred, detail: Detail::Stale(Box::new(stale.by.clone())), ..found }
}

impl Detector for StaleTensor {
    fn current_findings(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        process.blocks.stale.iter().map(finding).collect()
    }
}
