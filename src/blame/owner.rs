//! Whose code a file is. The rules are general, so a library that we have never heard of is named too.

use crate::event::{Author, Frame, Name, wire};
use crate::text::file_name;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The process whose stacks are being read.
#[derive(Clone, Debug)]
pub struct Program {
    /// The owner that the user's own scripts and modules make up.
    pub name: Name,
    pub executable: String,
    /// Where its file system is, if that is not ours.
    pub root: Option<PathBuf>,
}

/// Where we can open a process's `path`, given its file system if that is not ours.
pub fn under_root(root: Option<&Path>, path: &Path) -> PathBuf {
    root.map_or_else(|| path.to_owned(), |root| root.join(path.strip_prefix("/").unwrap_or(path)))
}

impl Program {
    /// A program's name from its command line: for Python, the script or module that it runs.
    /// None for code on the command line, as in a spawned worker, which is named after its parent.
    pub fn name_from(arguments: &[String]) -> Option<Name> {
        let first = file_name(arguments.first().filter(|first| !first.is_empty())?);
        let mut rest = arguments.iter().skip(1).filter(|_| first.starts_with("python"));
        while let Some(argument) = rest.next() {
            match argument.as_str() {
                "-c" => return None,
                "-W" | "-X" => drop(rest.next()),
                option if option.starts_with('-') => {}
                script => return Some(file_name(script.trim_end_matches('/')).into()),
            }
        }
        Some(first.into())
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
        let is_runtime = ["libcudart_static", "__cuda", "cudart::"].iter().any(|prefix| function.starts_with(prefix))
            || function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase)) && !frame.user;
        match self {
            Part::Owner(..) | Part::Extension(_) if is_runtime => Part::Vendor,
            Part::Owner(..) if function == "_start" => Part::System,
            Part::Extension(program) if frame.user => Part::Owner(program.clone(), Author::User),
            other => other.clone(),
        }
    }
}

#[rustfmt::skip]
const VENDOR_LIBRARIES: [&str; 19] = [
    "libcudart", "libcublas", "libcudnn", "libcufft", "libcufile", "libcurand", "libcusolver", "libcusparse", "libcupti",
    "libcutensor", "libcudss", "libnccl", "libnpp", "libnvidia-", "libnvrtc", "libnvJitLink", "libnvjpeg", "libnvshmem", "libnvcuvid",
];
const SYSTEM_LIBRARIES: [&str; 10] =
    ["libc.so", "libc-", "ld-", "libpthread", "libdl", "libstdc++", "libc++", "libgcc_s", "libgomp", "linux-vdso"];
const BINDINGS: [&str; 5] = ["libffi", "_ctypes", "ctypes", "_cffi_backend", "cffi"];
/// Words that packagers add to a project's name for its other parts.
const PACKAGING_WORDS: [&str; 7] = ["backends", "plugins", "plugin", "pjrt", "libs", "cuda", "cu"];

/// `libfilter.so` for `/opt/libfilter.so.2.1`.
pub fn library_name(path: &str) -> Name {
    let name = file_name(path);
    name.find(".so.").map_or(name, |at| &name[..at + 3]).into()
}

/// Whether the frame is in NVIDIA's Python bindings, outside the runtime that they carry.
pub fn is_driver_binding(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| {
        (module.contains("/cuda/bindings/") || module.contains("/cuda/core/")) && !file_name(module).contains("runtime")
    })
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
        let installed = self.installed.entry(program.locate(folder)).or_insert_with_key(|folder| {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(2000);
            let records = entries
                .filter(|entry| entry.file_name().as_encoded_bytes().ends_with(b".dist-info"))
                .map(|entry| entry.path().join("RECORD"));
            let records: Vec<String> =
                records.filter(|record| record.is_file()).flat_map(std::fs::read_to_string).collect();
            records
                .iter()
                .flat_map(|record| record.lines())
                .filter_map(|line| line.split(['/', ',']).next())
                .map(str::to_owned)
                .collect()
        });
        installed.contains(entry)
    }

    /// The part that a file plays if it is in an installed package.
    fn package(&mut self, program: &Program, path: &str) -> Option<Part> {
        // An rpath such as `torch/lib/../../nvidia` says nothing about whose file it is.
        let mut plain = PathBuf::new();
        for component in Path::new(path).components() {
            if component == std::path::Component::ParentDir { _ = plain.pop() } else { plain.push(component) }
        }
        let mut places = plain.ancestors().filter_map(|place| {
            Some((place.parent().filter(|folder| folder.is_absolute())?, place.file_name()?.to_string_lossy()))
        });
        let (folder, top) = places.find(|(folder, entry)| self.is_installed(program, folder, entry))?;
        let mut name = top.split(['.', '-']).next()?;
        while let Some((project, word)) = name.rsplit_once('_').filter(|(project, _)| !project.is_empty()) {
            if !PACKAGING_WORDS.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit() || c == 'x')) {
                break;
            }
            name = project;
        }
        // `jaxlib` is a part of `jax`, but `matplotlib` is no part of anything.
        name = name
            .strip_suffix("lib")
            .filter(|project| !project.is_empty() && program.locate(&folder.join(project)).is_dir())
            .unwrap_or(name);
        Some(match name {
            "nvidia" | "cuda" => Part::Vendor,
            _ if BINDINGS.contains(&name) => Part::Binding,
            _ => Part::Owner(name.into(), Author::Package),
        })
    }

    pub fn native(&mut self, program: &Program, object: &[u8]) -> Part {
        let path = &*String::from_utf8_lossy(object);
        let name = file_name(path);
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_extension = name.contains(".cpython-") || name.contains(".abi3.");
        match () {
            _ if starts(&["libcuda.so", wire::AGENT_PREFIX]) => Part::Hidden,
            _ if starts(&VENDOR_LIBRARIES) => Part::Vendor,
            _ if starts(&BINDINGS) => Part::Binding,
            _ if path.is_empty() || starts(&SYSTEM_LIBRARIES) || path.contains("/lib-dynload/") => Part::System,
            _ if name.starts_with("libpython") || path == program.executable && program.is_python() => {
                Part::Interpreter
            }
            _ if path == program.executable => Part::Owner(program.name.clone(), Author::User),
            _ => self.package(program, path).unwrap_or_else(|| {
                let in_conda = Path::new(path)
                    .ancestors()
                    .nth(2)
                    .is_some_and(|prefix| program.locate(&prefix.join("conda-meta")).is_dir());
                match in_conda || path.starts_with("/usr/lib") || path.starts_with("/lib") {
                    _ if is_extension => Part::Extension(program.name.clone()),
                    true => Part::Owner(library_name(path), Author::Package),
                    false => Part::Owner(library_name(path), Author::User),
                }
            }),
        }
    }

    pub fn python(&mut self, program: &Program, file: &str) -> Part {
        let typed = ["<string>", "<stdin", "<ipython", "<python-input", "<console>"]
            .iter()
            .any(|prefix| file.starts_with(prefix));
        let standard =
            file.contains("/lib/python3") || file.contains("/lib64/python3") || file.starts_with('<') && !typed;
        self.package(program, file)
            .unwrap_or_else(|| if standard { Part::System } else { Part::Owner(program.name.clone(), Author::User) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program() -> Program {
        Program { name: "train.py".into(), executable: "/usr/bin/python3.12".into(), root: None }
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
    fn a_python_program_is_named_after_what_it_runs() {
        let name = |line: &str| Program::name_from(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        assert_eq!(name("/usr/bin/python3 -u -W ignore src/train.py --lr 1").as_deref(), Some("train.py"));
        assert_eq!(name("python -m serve").as_deref(), Some("serve"));
        assert_eq!(name("./bin/solver input.txt").as_deref(), Some("solver"));
        assert_eq!(name("python -c spawn_main()"), None);
    }
}
