//! One process's hooks and sites, each resolved once.

use crate::blame::{Blamer, Program, Stack};
use crate::capture::outside::Notebook;
use crate::capture::region::View;
use crate::event::calls::{self, Row};
use crate::event::wire::Site;
use crate::event::{Origin, Pid};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Past this many sites the cache starts over.
const REMEMBERED: usize = 100_000;
/// The outermost Python function on the main thread, for as long as the program proper is running.
const MAIN_FUNCTIONS: [&str; 4] = ["<module>", "_run_module_as_main", "_find_and_load", "_bootstrap"];
/// A Python stack with fewer frames than this has not been cut short by the agent.
const SURELY_WHOLE: usize = 60;

#[derive(Clone)]
pub struct Resolved {
    pub origin: Arc<Origin>,
    pub row: &'static Row,
    /// It comes from Python code, in an interpreter whose frames the agent cannot read.
    pub lacks_python_lines: bool,
    under_exit: bool,
    after_script: bool,
}

impl Resolved {
    /// Whether the stack shows that exit has begun: C's, or on the main thread Python's.
    pub fn shows_exit(&self, on_main_thread: bool) -> bool {
        self.under_exit || self.after_script && on_main_thread
    }
}

pub struct Origins {
    pid: Pid,
    notebook: Notebook,
    pub view: Arc<View>,
    pub program: Program,
    sites: FxHashMap<(Option<u16>, Site), Resolved>,
}

impl Origins {
    pub fn new(pid: Pid, view: Arc<View>, program: Program) -> Origins {
        Origins { pid, notebook: Notebook::default(), view, program, sites: FxHashMap::default() }
    }

    /// Python runs its `atexit` functions and frees its modules long before C's `exit`.
    fn is_after_script(&self, stack: &Stack) -> bool {
        let header = &self.view.region().header;
        let has_reliable_frames =
            self.program.is_python() && header.python.load(Relaxed) == 1 && header.greenlets.load(Relaxed) == 0;
        let whole = !stack.native.is_empty() && stack.python.len() < SURELY_WHOLE && !self.view.is_out_of_nodes();
        has_reliable_frames
            && whole
            && stack.python.last().is_none_or(|(_, function, _)| !MAIN_FUNCTIONS.contains(&function.as_str()))
    }

    /// With no hook, the call is a fork.
    pub fn resolve(&mut self, hook: Option<u16>, site: Site, blamer: &mut Blamer) -> Resolved {
        if let Some(known) = self.sites.get(&(hook, site)) {
            return known.clone();
        }
        if self.sites.len() >= REMEMBERED {
            self.sites.clear();
        }
        let name = match hook {
            Some(hook) => self.view.hook_name(hook),
            None => "fork".to_owned(),
        };
        let stack = self.view.stack(site);
        self.notebook.learn(self.pid, &stack, blamer);
        let blamed = blamer.blame(&self.program, name.as_str().into(), &stack);
        let resolved = Resolved {
            origin: Arc::new(blamed.origin),
            row: calls::find(&name).unwrap_or(&calls::UNLISTED),
            lacks_python_lines: blamed.in_interpreter && self.view.region().header.python.load(Relaxed) != 1,
            under_exit: blamed.under_exit,
            after_script: self.is_after_script(&stack),
        };
        self.sites.entry((hook, site)).or_insert(resolved).clone()
    }
}
