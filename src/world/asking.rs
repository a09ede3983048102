//! The threads that wait for an answer from ctxtop, and the calls that it has overruled.

use super::races::Race;
use super::{Mark, Process};
use crate::event::ask::{AskNews, Question};
use crate::event::wire::{MAX_OVERRULED, Remedy, Ticket};
use crate::event::{Name, Tid};

#[derive(Clone, Debug)]
pub struct OpenQuestion {
    pub call: Mark,
    pub ticket: Ticket,
    pub question: Question,
    /// For work, one race with each stream that it should wait for.
    pub races: Vec<Race>,
}

/// One call path at which ctxtop has stepped in.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// The first such call.
    pub call: Mark,
    /// The kind of fault that was prevented. It is None if the user skipped a call that would have hurt nobody.
    pub kind: Option<Name>,
    pub remedy: Remedy,
    pub times: u64,
}

impl Process {
    pub(super) fn learn_of_asking(&mut self, tid: Tid, news: &AskNews, mark: Option<Mark>) {
        match (news, mark) {
            (AskNews::Asked(ticket, _), _) if self.questions.get(&tid).is_some_and(|open| open.ticket == *ticket) => {}
            (AskNews::Asked(ticket, question), Some(call)) => {
                let races = match question {
                    Question::Work(touched) => self.races_of(touched, &call),
                    _ => Vec::new(),
                };
                self.questions.insert(tid, OpenQuestion { call, ticket: *ticket, question: question.clone(), races });
            }
            (AskNews::Overruled(overruled), Some(call)) if (overruled.id as usize) < MAX_OVERRULED => {
                let first = Ruling { call, kind: overruled.kind.clone(), remedy: overruled.remedy, times: 0 };
                let ruling = self.overruled.entry(overruled.id).or_insert(first);
                ruling.times = ruling.times.max(overruled.times);
            }
            (AskNews::WentOn, _) => _ = self.questions.remove(&tid),
            _ => {}
        }
    }
}
