use super::Kind;
use crate::diagnose::{Detector, Finding, Level, MOST, Moment};
use crate::event::{Author, Name, Op};
use crate::world::{ContextId, ContextKind, Mark, Move, Process};

pub static KIND: Kind = Kind {
    name: "foreign-context",
    meaning: "An owner allocates in a context that another created and left current. It works, until the creator destroys that context.",
    fix: "Pop the context right after creating it, and push it only around your own work. Or use the primary context.",
    errors: &[],
    detector: || Box::new(ForeignContext(Vec::new())),
};

struct Stay {
    context: ContextId,
    guest: Name,
    /// The call that left the context current.
    invitation: Mark,
    pushed: bool,
}

struct ForeignContext(Vec<Stay>);

impl Detector for ForeignContext {
    fn observe(&mut self, moment: &Moment<'_>) {
        let Moment { process, op, mark } = *moment;
        match op {
            Op::Make { kind, .. } if kind.dies_with_context() && mark.origin.caller.author != Author::Vendor => {
                let Some(context) = process.workplace(mark.tid).filter(|context| context.kind == ContextKind::Created)
                else {
                    return;
                };
                let Some((how, placer)) = process.top(mark.tid).and_then(|top| top.placed.as_ref()) else { return };
                let foreign =
                    context.maker().is_some_and(|maker| maker != mark.owner()) && placer.owner() != mark.owner();
                if foreign && !self.0.iter().any(|stay| stay.context == context.id && stay.guest == *mark.owner()) {
                    self.0.retain(|stay| {
                        process.settled().contexts.get(&stay.context).is_some_and(|context| context.is_alive())
                    });
                    self.0.truncate(MOST);
                    self.0.push(Stay {
                        context: context.id,
                        guest: mark.owner().clone(),
                        invitation: placer.clone(),
                        pushed: *how == Move::Push,
                    });
                }
            }
            // Between a push and its pop, the guest was invited on purpose.
            Op::Pop if !process.is_over() && !self.0.is_empty() => {
                let push = process.top(mark.tid).and_then(|top| top.pushed_by());
                self.0.retain(|stay| !(stay.pushed && push.is_some_and(|push| push.index == stay.invitation.index)));
            }
            _ => {}
        }
    }

    fn standing(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        let judge = |stay: &Stay| {
            let context = process.settled().contexts.get(&stay.context).filter(|context| context.is_alive())?;
            let holding = context.holdings.0.get(&stay.guest)?;
            let summary = format!(
                "{} has {} in a context that {} created and left current.",
                stay.guest,
                holding.describe(),
                context.maker()?
            );
            let finding = Finding::new(&KIND, Level::Hazard, Some(&stay.invitation), summary).about(Some(context));
            Some(finding.made(Some(&holding.first)).hurting([stay.guest.clone()]).precursor())
        };
        self.0.iter().filter_map(judge).collect()
    }
}
