//! The launches that no good sync has covered yet, of which one is behind a device fault.

use super::{ContextId, Mark};
use crate::event::Handle;
use std::collections::VecDeque;

const MOST: usize = 16;

#[derive(Clone, Debug)]
struct Launch {
    mark: Mark,
    context: Option<ContextId>,
    /// None for a default stream.
    stream: Option<Handle>,
}

#[derive(Clone, Debug, Default)]
pub struct Launches {
    latest: VecDeque<Launch>,
    /// There were earlier ones, which are not listed.
    pub has_more: bool,
}

impl Launches {
    pub fn marks(&self) -> Vec<Mark> {
        self.latest.iter().map(|launch| launch.mark.clone()).collect()
    }

    pub(super) fn add(&mut self, mark: &Mark, context: Option<ContextId>, stream: Option<Handle>) {
        self.latest.retain(|earlier| earlier.mark.origin != mark.origin);
        if self.latest.len() >= MOST {
            self.latest.pop_front();
            self.has_more = true;
        }
        self.latest.push_back(Launch { mark: mark.clone(), context, stream });
    }

    pub(super) fn sync_context(&mut self, context: Option<ContextId>) {
        self.latest.retain(|launch| launch.context != context);
        self.has_more &= !self.latest.is_empty();
    }

    pub(super) fn sync_stream(&mut self, stream: Handle) {
        self.latest.retain(|launch| launch.stream != Some(stream));
    }
}
