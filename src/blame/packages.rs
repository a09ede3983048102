//! Which installed package a file belongs to, in pip's layout and in conda's.

use super::program::{Program, without_dots};
use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

/// How many entries of a folder are searched for packages' records.
const MOST_ENTRIES: usize = 2000;
/// Words that packagers add to a project's name for its other parts.
const PACKAGING_WORDS: [&str; 7] = ["backends", "plugins", "plugin", "pjrt", "libs", "cuda", "cu"];

/// Where a file lies in an installed package.
pub struct Installed {
    /// The folder of packages, such as `site-packages`.
    pub folder: PathBuf,
    /// The rest of the file's path.
    pub inside: Vec<String>,
}

#[derive(Default)]
pub struct Packages {
    /// For a folder that `pip install --target` has filled, the entries that it put there.
    targets: HashMap<PathBuf, HashSet<String>>,
    /// For a conda environment, the Python package that each library outside `site-packages` is a part of.
    environments: HashMap<PathBuf, HashMap<PathBuf, String>>,
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES)
}

/// The top-level entries that the packages in a folder have put there.
fn installed_in(folder: &Path) -> HashSet<String> {
    let mut installed = HashSet::new();
    for entry in entries(folder) {
        let record = entry.path().join("RECORD");
        if entry.file_name().as_encoded_bytes().ends_with(b".dist-info") && record.is_file() {
            for line in fs::read_to_string(record).unwrap_or_default().lines() {
                installed.extend(line.split(['/', ',']).next().map(str::to_owned));
            }
        }
    }
    installed
}

/// The files that a record in `conda-meta` lists.
fn conda_files(record: &Path) -> Option<Vec<PathBuf>> {
    #[derive(serde::Deserialize)]
    struct Record {
        files: Vec<PathBuf>,
    }
    if !record.is_file() {
        return None;
    }
    Some(serde_json::from_slice::<Record>(&fs::read(record).ok()?).ok()?.files)
}

/// conda splits a project such as `torch` in two, and installs the libraries as `libtorch` in the environment's `lib`.
fn conda_libraries(environment: &Path) -> HashMap<PathBuf, String> {
    let mut package_folders = Vec::new();
    for entry in entries(&environment.join("lib")) {
        if entry.file_name().as_encoded_bytes().starts_with(b"python") {
            package_folders.push(entry.path().join("site-packages"));
        }
    }
    let mut libraries = HashMap::new();
    for record in entries(&environment.join("conda-meta")) {
        // A record is called NAME-VERSION-BUILD.json.
        let file_name = record.file_name().to_string_lossy().into_owned();
        let name = file_name.rsplitn(3, '-').nth(2).unwrap_or_default();
        let Some(project) = name.strip_prefix("lib").filter(|project| !project.is_empty()) else { continue };
        if package_folders.iter().any(|folder| folder.join(project).is_dir()) {
            for file in conda_files(&record.path()).unwrap_or_default() {
                libraries.insert(file, project.to_owned());
            }
        }
    }
    libraries
}

/// The project that an entry of a folder of packages is a part of, going by how packagers name such parts.
fn project_of<'a>(folder: &Path, entry: &'a str) -> &'a str {
    let mut name = entry.split(['.', '-']).next().unwrap_or(entry);
    while let Some((project, word)) = name.rsplit_once('_')
        && !project.is_empty()
        && PACKAGING_WORDS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit() || c == 'x'))
    {
        name = project;
    }
    // `jaxlib` is a part of `jax` and `librmm` of `rmm`, but `matplotlib` is no part of anything.
    for project in
        [name.strip_suffix("lib"), name.strip_prefix("lib"), name.strip_prefix("pylib")].into_iter().flatten()
    {
        if !project.is_empty() && folder.join(project).is_dir() {
            return project;
        }
    }
    name
}

impl Installed {
    /// A folder with no `__init__.py` is a namespace that unrelated projects share, so there the name goes on to the
    /// first real package, as in `nvidia.dali`.
    pub fn project(&self, program: &Program) -> String {
        let mut folder = program.locate(&self.folder);
        let project = project_of(&folder, &self.inside[0]);
        if project == self.inside[0] {
            for (depth, entry) in self.inside.iter().enumerate() {
                folder.push(entry);
                if folder.join("__init__.py").is_file() {
                    return self.inside[..=depth].join(".");
                }
            }
        }
        project.to_owned()
    }
}

impl Packages {
    /// Whether `entry` of `folder` is an installed package.
    fn is_installed(&mut self, program: &Program, folder: &Path, entry: &str) -> bool {
        if folder.ends_with("site-packages") || folder.ends_with("dist-packages") {
            return true;
        }
        self.targets.entry(program.locate(folder)).or_insert_with_key(|folder| installed_in(folder)).contains(entry)
    }

    pub fn find(&mut self, program: &Program, path: &str) -> Option<Installed> {
        // An rpath such as `torch/lib/../../nvidia` says nothing about whose file it is.
        let plain = without_dots(Path::new(path));
        let mut inside = Vec::new();
        for place in plain.ancestors() {
            let folder = place.parent()?;
            inside.insert(0, place.file_name()?.to_string_lossy().into_owned());
            if folder.is_absolute() && self.is_installed(program, folder, &inside[0]) {
                return Some(Installed { folder: folder.to_owned(), inside });
            }
        }
        None
    }

    /// The Python package that a library in a conda environment's `lib` is a part of.
    pub fn conda_project(&mut self, program: &Program, path: &str) -> Option<&str> {
        let plain = without_dots(Path::new(path));
        let environment = conda_environment(program, &plain)?;
        let libraries =
            self.environments.entry(program.locate(environment)).or_insert_with_key(|folder| conda_libraries(folder));
        libraries.get(plain.strip_prefix(environment).ok()?).map(String::as_str)
    }
}

/// The conda environment in whose `lib` a library lies.
pub fn conda_environment<'a>(program: &Program, library: &'a Path) -> Option<&'a Path> {
    library.ancestors().nth(2).filter(|prefix| program.locate(&prefix.join("conda-meta")).is_dir())
}
