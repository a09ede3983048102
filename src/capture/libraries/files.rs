//! Where a process's libraries lie, which version each is, and which copy an object came with.

use super::wheels::Wheels;
use crate::blame::{Program, under_root, without_dots};
use crate::capture::procfs;
use crate::event::library::LibraryFile;
use crate::event::{Name, Pid};
use crate::text;
use std::path::{Path, PathBuf};

/// A process, with the variables that its loader obeys.
#[derive(Clone)]
pub struct Setting {
    pub program: Program,
    folders: Vec<Name>,
    preloaded: String,
}

/// What is known of files, for all processes.
#[derive(Default)]
pub struct Files {
    pub(super) wheels: Wheels,
}

impl Setting {
    pub fn of(pid: Pid) -> Setting {
        let mut setting = Setting {
            program: procfs::program(pid),
            folders: Vec::new(),
            preloaded: procfs::variable(pid, "LD_PRELOAD").unwrap_or_default(),
        };
        let here = std::fs::read_link(procfs::path(pid, "cwd")).unwrap_or_default();
        if let Some(folders) = procfs::variable(pid, "LD_LIBRARY_PATH").filter(|folders| !folders.is_empty()) {
            setting.folders =
                folders.split([':', ';']).map(|folder| setting.plain(&here.join(folder).to_string_lossy())).collect();
        }
        setting
    }

    pub(super) fn locate(&self, path: &str) -> PathBuf {
        under_root(self.program.root.as_deref(), Path::new(path))
    }

    /// The path without the `..` of run paths, unless a link makes that another file.
    pub(super) fn plain(&self, path: &str) -> Name {
        let plain = without_dots(Path::new(path)).to_string_lossy().into_owned();
        if self.locate(&plain).exists() || !self.locate(path).exists() { plain.into() } else { path.into() }
    }

    pub(super) fn are_one_file(&self, a: &str, b: &str) -> bool {
        let real = |path| self.locate(path).canonicalize().ok();
        real(a) == real(b)
    }

    pub(super) fn is_preloaded(&self, path: &str) -> bool {
        self.preloaded.split([' ', ':']).any(|preloaded| text::file_name(preloaded) == text::file_name(path))
    }

    pub(super) fn is_on_library_path(&self, path: &str) -> bool {
        path.rsplit_once('/').is_some_and(|(folder, _)| self.folders.iter().any(|listed| **listed == *folder))
    }

    /// Whether one of the folders in an object's run path holds the library.
    pub(super) fn leads_to(&self, object: &str, run_path: &[String], library: &str) -> bool {
        let origin = object.rsplit_once('/').map_or("", |(folder, _)| folder);
        run_path.iter().any(|entry| {
            let folder = entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin);
            self.are_one_file(&format!("{folder}/{}", text::file_name(library)), library)
        })
    }
}

impl Files {
    /// The version is in the real file's name, or is that of a wheel which holds nothing but NVIDIA's libraries.
    pub(super) fn library(&mut self, setting: &Setting, path: &Name) -> LibraryFile {
        let located = setting.locate(path);
        let real = located.canonicalize().unwrap_or(located.clone());
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let (stem, numbers) = name.split_once(".so.").unwrap_or((&name, ""));
        let is_own =
            |wheel: &str| wheel.starts_with("nvidia") || wheel.contains(&stem.trim_start_matches("lib").to_lowercase());
        let version = match self.wheels.of(&located) {
            Some(wheel) if is_own(&wheel.name) => Some(wheel.version.as_str().into()),
            _ => numbers.contains('.').then(|| numbers.into()),
        };
        LibraryFile { path: path.clone(), version }
    }

    /// The copy of a library that lies where an object's run path leads from its own folder, or in a wheel that it requires.
    pub(super) fn own_copy(
        &mut self,
        setting: &Setting,
        object: &str,
        run_path: &[String],
        name: &str,
    ) -> Option<Name> {
        let (origin, _) = object.rsplit_once('/')?;
        for entry in run_path {
            let Some(rest) = entry.strip_prefix("$ORIGIN").or(entry.strip_prefix("${ORIGIN}")) else { continue };
            let path = format!("{origin}{rest}/{name}");
            if setting.locate(&path).is_file() {
                return Some(setting.plain(&path));
            }
        }
        let found = self.wheels.required_by(&setting.locate(object), name)?;
        let root = setting.program.root.as_deref().unwrap_or(Path::new("/"));
        Some(format!("/{}", found.strip_prefix(root).ok()?.display()).into())
    }
}
