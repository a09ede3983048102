//! Whose code a file is. The rules are general, so a library that we have never heard of is named too.

use crate::event::{Author, Frame, Name, is_in_python_folder, nvidia, wire};
use crate::text::file_name;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The process whose stacks are being read.
#[derive(Clone, Debug)]
pub struct Program {
    /// The owner that the user's own scripts and modules make up.
    pub name: Name,
    pub executable: String,
    /// Whether the user's code is on the command line. Otherwise a `<string>` is generated code.
    pub is_typed: bool,
    /// Where its file system is, if that is not ours.
    pub root: Option<PathBuf>,
}

/// Where we can open a process's `path`, given its file system if that is not ours.
pub fn under_root(root: Option<&Path>, path: &Path) -> PathBuf {
    match root {
        Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
        None => path.to_owned(),
    }
}

pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == std::path::Component::ParentDir { _ = plain.pop() } else { plain.push(component) }
    }
    plain
}

impl Program {
    /// A program's name from its command line: for Python, the script or module that it runs.
    /// None for code on the command line, as in a spawned worker, which is named after its parent.
    pub fn name_from(arguments: &[String]) -> Option<Name> {
        let mut rest = arguments.iter();
        let first = file_name(rest.next()?);
        if first.is_empty() {
            return None;
        }
        while first.starts_with("python")
            && let Some(argument) = rest.next()
        {
            match argument.as_str() {
                "-c" => return None,
                "-W" | "-X" => drop(rest.next()),
                option if option.starts_with('-') => {}
                "ipykernel_launcher" | "ipykernel" => return Some("notebook".into()),
                script => return Some(file_name(script.trim_end_matches('/')).into()),
            }
        }
        Some(first.into())
    }

    /// Python starts its own workers with code on the command line too.
    pub fn is_typed(arguments: &[String]) -> bool {
        let code = arguments.iter().skip_while(|argument| *argument != "-c").nth(1);
        Program::name_from(arguments).is_none() && code.is_some_and(|code| !code.contains("from multiprocessing."))
    }

    pub fn is_python(&self) -> bool {
        file_name(&self.executable).starts_with("python")
    }

    /// Where we can open one of its files.
    pub(super) fn locate(&self, path: &Path) -> PathBuf {
        under_root(self.root.as_deref(), path)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// The driver and the agent, which are in every stack.
    Hidden,
    /// NVIDIA's own libraries and bindings.
    Vendor,
    /// ctypes and the like, through which Python code calls the driver itself.
    Binding,
    Interpreter,
    /// The C library, Python's standard library and generated code.
    System,
    /// An extension module outside any package: the user's own if it has line numbers, else glue.
    Extension(Name),
    Owner(Name, Author),
}

impl Part {
    pub fn is_users(&self) -> bool {
        matches!(self, Part::Owner(_, Author::User) | Part::Extension(_))
    }

    /// What one frame of the object is. A static runtime is NVIDIA's, in whatever object it lies.
    pub fn refined(&self, frame: &Frame) -> Part {
        let function = frame.function.as_deref().unwrap_or_default();
        let is_runtime = starts_with_any(function, &["libcudart_static", "__cuda", "cudart::"])
            || function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase)) && !frame.user;
        match self {
            Part::Owner(..) | Part::Extension(_) if is_runtime => Part::Vendor,
            Part::Owner(..) if function == "_start" => Part::System,
            Part::Extension(program) if frame.user => Part::Owner(program.clone(), Author::User),
            other => other.clone(),
        }
    }
}

const SYSTEM_LIBRARIES: [&str; 10] =
    ["libc.so", "libc-", "ld-", "libpthread", "libdl", "libstdc++", "libc++", "libgcc_s", "libgomp", "linux-vdso"];
/// How many entries of a folder are searched for packages' records.
const MOST_ENTRIES: usize = 2000;
const BINDINGS: [&str; 5] = ["libffi", "_ctypes", "ctypes", "_cffi_backend", "cffi"];
/// Words that packagers add to a project's name for its other parts.
const PACKAGING_WORDS: [&str; 7] = ["backends", "plugins", "plugin", "pjrt", "libs", "cuda", "cu"];

/// `libfilter.so` for `/opt/libfilter.so.2.1`.
fn library_name(path: &str) -> Name {
    let name = file_name(path);
    name.find(".so.").map_or(name, |at| &name[..at + 3]).into()
}

fn is_extension(path: &str) -> bool {
    file_name(path).contains(".cpython-") || file_name(path).contains(".abi3.")
}

/// For one of NVIDIA's objects: its library's name or, for a Python extension, its package, such as `cuda.core`.
pub fn vendor_name(path: &str) -> Name {
    for namespace in ["cuda", "nvidia"] {
        if is_extension(path)
            && let Some((_, inside)) = path.rsplit_once(&format!("/{namespace}/"))
        {
            return format!("{namespace}.{}", inside.split(['/', '.']).next().unwrap_or(inside)).into();
        }
    }
    library_name(path)
}

/// Whether an object is one of NVIDIA's Python bindings, outside the runtime that they carry.
pub fn is_driver_binding(module: &str) -> bool {
    (module.contains("/cuda/bindings/") || module.contains("/cuda/core/")) && !file_name(module).contains("runtime")
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// The top-level entries that the packages in a folder have put there.
fn installed_in(folder: &Path) -> HashSet<String> {
    let mut installed = HashSet::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES) {
        let record = entry.path().join("RECORD");
        if entry.file_name().as_encoded_bytes().ends_with(b".dist-info") && record.is_file() {
            for line in std::fs::read_to_string(record).unwrap_or_default().lines() {
                installed.extend(line.split(['/', ',']).next().map(str::to_owned));
            }
        }
    }
    installed
}

/// The project that an entry of a folder of packages belongs to.
fn project_name<'a>(program: &Program, folder: &Path, entry: &'a str) -> &'a str {
    let mut name = entry.split(['.', '-']).next().unwrap_or(entry);
    while let Some((project, word)) = name.rsplit_once('_')
        && !project.is_empty()
        && PACKAGING_WORDS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit() || c == 'x'))
    {
        name = project;
    }
    // `jaxlib` is a part of `jax`, but `matplotlib` is no part of anything.
    match name.strip_suffix("lib") {
        Some(project) if !project.is_empty() && program.locate(&folder.join(project)).is_dir() => project,
        _ => name,
    }
}

/// Whether a library comes from the system's packages or conda's.
fn is_from_distribution(program: &Program, path: &str) -> bool {
    let in_conda =
        Path::new(path).ancestors().nth(2).is_some_and(|prefix| program.locate(&prefix.join("conda-meta")).is_dir());
    in_conda || starts_with_any(path, &["/usr/lib/", "/usr/lib64/", "/usr/libexec/", "/lib/", "/lib64/"])
}

#[derive(Default)]
pub struct Paths {
    /// For a folder that `pip install --target` has filled, the entries that it put there.
    installed: HashMap<PathBuf, HashSet<String>>,
}

impl Paths {
    /// Whether `entry` of `folder` is an installed package.
    fn is_installed(&mut self, program: &Program, folder: &Path, entry: &str) -> bool {
        if folder.ends_with("site-packages") || folder.ends_with("dist-packages") {
            return true;
        }
        self.installed.entry(program.locate(folder)).or_insert_with_key(|folder| installed_in(folder)).contains(entry)
    }

    /// The part that a file plays if it is in an installed package.
    fn package(&mut self, program: &Program, path: &str) -> Option<Part> {
        // An rpath such as `torch/lib/../../nvidia` says nothing about whose file it is.
        let plain = without_dots(Path::new(path));
        for place in plain.ancestors() {
            let (folder, entry) = (place.parent()?, place.file_name()?.to_string_lossy());
            if folder.is_absolute() && self.is_installed(program, folder, &entry) {
                return Some(match project_name(program, folder, &entry) {
                    "nvidia" | "cuda" => Part::Vendor,
                    name if BINDINGS.contains(&name) => Part::Binding,
                    name => Part::Owner(name.into(), Author::Package),
                });
            }
        }
        None
    }

    pub fn native(&mut self, program: &Program, object: &[u8]) -> Part {
        let path = &*String::from_utf8_lossy(object);
        let name = file_name(path);
        if starts_with_any(name, &["libcuda.so", wire::AGENT_PREFIX]) {
            Part::Hidden
        } else if starts_with_any(name, &nvidia::GO_BETWEENS) {
            Part::Vendor
        } else if starts_with_any(name, &BINDINGS) {
            Part::Binding
        } else if path.is_empty() || starts_with_any(name, &SYSTEM_LIBRARIES) || path.contains("/lib-dynload/") {
            Part::System
        } else if name.starts_with("libpython") || path == program.executable && program.is_python() {
            Part::Interpreter
        } else if path == program.executable {
            Part::Owner(program.name.clone(), Author::User)
        } else if let Some(part) = self.package(program, path) {
            part
        } else if is_extension(path) {
            Part::Extension(program.name.clone())
        } else if is_from_distribution(program, path) {
            Part::Owner(library_name(path), Author::Package)
        } else {
            Part::Owner(library_name(path), Author::User)
        }
    }

    pub fn python(&mut self, program: &Program, file: &str) -> Part {
        let is_typed = starts_with_any(file, &["<stdin", "<ipython", "<python-input", "<console>"])
            || file == "<string>" && program.is_typed;
        let is_standard = is_in_python_folder(file) || file.starts_with('<') && !is_typed;
        match self.package(program, file) {
            Some(part) => part,
            None if is_standard => Part::System,
            None => Part::Owner(program.name.clone(), Author::User),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program() -> Program {
        Program { name: "train.py".into(), executable: "/usr/bin/python3.12".into(), is_typed: false, root: None }
    }

    #[test]
    fn a_package_is_named_after_its_project() {
        let site = tempfile::tempdir().unwrap();
        for folder in ["jax", "any-1.0.dist-info"] {
            std::fs::create_dir(site.path().join(folder)).unwrap();
        }
        let cases = [
            ("torch/lib/libc10_cuda.so", "torch"),
            ("cupy_backends/cuda/api/runtime.cpython-312-x86_64-linux-gnu.so", "cupy"),
            ("jaxlib/libjax_common.so", "jax"),
            ("jax_cuda13_plugin/_versions.so", "jax"),
            ("numba_cuda/numba/cuda/x.so", "numba"),
            ("matplotlib/x.so", "matplotlib"),
            ("torch_scatter/x.so", "torch_scatter"),
            ("av.libs/libavcodec-1a2b.so.61", "av"),
            ("torch/lib/../../unheard_of/x.so", "unheard_of"),
        ];
        std::fs::write(
            site.path().join("any-1.0.dist-info/RECORD"),
            cases.map(|(file, _)| file.replace("torch/lib/../../", "")).join(",,\n"),
        )
        .unwrap();
        let own = site.path().join("helper.py");
        assert_eq!(
            Paths::default().python(&program(), own.to_str().unwrap()),
            Part::Owner("train.py".into(), Author::User)
        );
        for (file, owner) in cases {
            let path = site.path().join(file);
            assert_eq!(
                Paths::default().native(&program(), path.as_os_str().as_encoded_bytes()),
                Part::Owner(owner.into(), Author::Package),
                "{file}"
            );
        }
    }

    #[test]
    fn go_betweens_own_nothing() {
        let part = |path: &str| Paths::default().native(&program(), path.as_bytes());
        assert_eq!(part("/v/site-packages/torch/lib/libcublas-ab12.so.13"), Part::Vendor);
        assert_eq!(part("/v/site-packages/cuda/bindings/driver.so"), Part::Vendor);
        assert_eq!(part("/usr/lib/libffi.so.8"), Part::Binding);
        assert_eq!(part("/usr/bin/python3.12"), Part::Interpreter);
        assert_eq!(part("/nowhere/libfilter.so.2"), Part::Owner("libfilter.so".into(), Author::User));
    }

    #[test]
    fn an_extension_of_nvidias_is_named_after_its_package() {
        let name = vendor_name("/v/site-packages/cuda/core/cu13/_resource_handles.cpython-312-x86_64-linux-gnu.so");
        assert_eq!([&*name, &*vendor_name("/usr/local/cuda/lib64/libcudart.so.13")], ["cuda.core", "libcudart.so"]);
    }

    #[test]
    fn a_string_is_the_users_code_only_on_the_users_command_line() {
        let is_users = |words: &[&str]| {
            let is_typed = Program::is_typed(&words.iter().map(|word| word.to_string()).collect::<Vec<_>>());
            Paths::default().python(&Program { is_typed, ..program() }, "<string>").is_users()
        };
        assert!(is_users(&["python", "-u", "-c", "import torch"]));
        assert!(!is_users(&["python", "train.py", "-c", "config"]));
        assert!(!is_users(&["python", "-c", "from multiprocessing.spawn import spawn_main; spawn_main()"]));
    }

    #[test]
    fn a_python_program_is_named_after_what_it_runs() {
        let name = |line: &str| Program::name_from(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        assert_eq!(name("/usr/bin/python3 -u -W ignore src/train.py --lr 1").as_deref(), Some("train.py"));
        assert_eq!(name("python -m serve").as_deref(), Some("serve"));
        assert_eq!(name("./bin/solver input.txt").as_deref(), Some("solver"));
        assert_eq!(name("python -c spawn_main()"), None);
    }
}
