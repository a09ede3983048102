//! How far the user has got in the course. It is kept in the state folder, with the answers to challenges.

use crate::script::course::{self, Unit};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub done: BTreeSet<String>,
    /// The unit that was open last, and its step.
    pub last: Option<(String, usize)>,
    /// The user's answer to each challenge.
    pub drafts: BTreeMap<String, String>,
    /// What a later ctxtop has added, which is written back as it is.
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

pub fn usual_file() -> Option<PathBuf> {
    let set = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(set.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("ctxtop/progress.json"))
}

impl Progress {
    /// A file that is missing or empty is a fresh start. One that cannot be read is an error, and is never replaced.
    pub fn load(file: &Path) -> Result<Progress> {
        let text = if file.exists() { crate::script::read(file)? } else { String::new() };
        if text.trim().is_empty() {
            return Ok(Progress::default());
        }
        serde_json::from_str(&text).with_context(|| format!("{} is damaged", file.display()))
    }

    /// Writes what differs from `saved` into the file, and keeps what another ctxtop has put there meanwhile.
    pub fn save(&self, saved: &Progress, file: &Path) -> Result<()> {
        let mut merged = Progress::load(file)?;
        merged.done.extend(self.done.iter().cloned());
        merged.last.clone_from(&self.last);
        for (name, draft) in &self.drafts {
            if saved.drafts.get(name) != Some(draft) {
                merged.drafts.insert(name.clone(), draft.clone());
            }
        }
        let folder = file.parent().context("it has no folder")?;
        std::fs::create_dir_all(folder)?;
        let fresh = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&fresh, serde_json::to_vec_pretty(&merged)?)?;
        fresh.persist(file)?;
        Ok(())
    }

    /// Returns the unit that was left unfinished, or else the next that is not done.
    pub fn next(&self) -> Option<&'static Unit> {
        let onwards = course::units().skip_while(|unit| self.last.as_ref().is_some_and(|(name, _)| name != unit.name));
        onwards.chain(course::units()).find(|unit| !self.done.contains(unit.name))
    }

    /// Returns the step at which that unit was left.
    pub fn step_in(&self, unit: &Unit) -> usize {
        match &self.last {
            Some((name, step)) if name == unit.name && !self.done.contains(name) => *step,
            _ => 0,
        }
    }

    pub fn summary(&self) -> String {
        let done = course::units().filter(|unit| self.done.contains(unit.name)).count();
        match (done, course::units().count()) {
            (0, _) => "new to contexts? Start at the top".to_owned(),
            (done, all) if done == all => format!("all {all} done. Now `ctxtop run` your own program"),
            (done, all) => format!("{done} of {all} done"),
        }
    }
}
