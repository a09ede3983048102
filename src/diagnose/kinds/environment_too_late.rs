use super::Kind;
use crate::diagnose::{Detector, Finding, Fix, Level};
use crate::event::{Name, What};
use crate::text;
use crate::world::{Mark, Process};

pub static KIND: Kind = Kind {
    name: "environment-too-late",
    meaning: "The driver reads CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER once, as it starts. An import, or a question such as torch.cuda.is_available(), has started it before the program sets them, so the program runs on other GPUs than it chose.",
    harm: "too early for",
    symptom: "CUDA_VISIBLE_DEVICES has no effect",
    fix: Fix {
        advice: "Set the variable before this line runs: at the very top of the program, or in the shell. For a child only, put it into the child's own environment.",
        changes: &[],
    },
    errors: &[],
    example: "if torch.cuda.is_available():  # starts the driver\n    os.environ[\"CUDA_VISIBLE_DEVICES\"] = \"1\"\n    x = torch.ones(8, device=\"cuda\")  # on GPU 0",
    detector: || Box::<TooLate>::default(),
};

#[derive(Default)]
struct TooLate {
    changes: Vec<String>,
    first_context: Option<Mark>,
}

fn spell(value: Option<&Name>) -> String {
    value.map_or("unset".to_owned(), |value| format!("\"{}\"", text::shorten(value, 60)))
}

impl Detector for TooLate {
    fn on_other_event(&mut self, _process: &Process, what: &What, mark: &Mark) {
        if let What::VariableChanged(variable) = what
            && self.changes.len() < crate::event::wire::VARIABLES.len()
        {
            self.changes.push(format!(
                "{} went from {} to {}",
                variable.name,
                spell(variable.was.as_ref()),
                spell(variable.now.as_ref())
            ));
            self.first_context = Some(mark.clone());
        }
    }

    fn current_findings(&self, process: &Process, _concluded: bool) -> Vec<Finding> {
        let Some(context) = &self.first_context else { return Vec::new() };
        let Some(init) = &process.start.init else { return Vec::new() };
        let summary = format!(
            "{} started CUDA before {}, so {}'s first context at {} ignored that.",
            init.owner(),
            text::list(&self.changes),
            context.owner(),
            context.origin.place()
        );
        vec![Finding::new(&KIND, Level::Hazard, Some(init), summary).hurting([context.owner().clone()])]
    }
}
