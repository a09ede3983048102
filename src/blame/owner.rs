//! Whose code a file is. The rules are general, so a library that we have never heard of is named too.

use super::NativeFrame;
use super::packages::{Installed, Packages, conda_environment};
use super::program::{Program, without_dots};
use crate::event::{Author, Frame, Name, is_in_python_folder, nvidia, wire};
use crate::text::file_name;
use std::path::Path;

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

#[rustfmt::skip]
const SYSTEM_LIBRARIES: [&str; 11] = [
    "libc", "ld", "ld-linux-x86", "libpthread", "libdl", "libstdc++", "libc++", "libc++abi", "libgcc_s", "libgomp",
    "linux-vdso",
];
const BINDINGS: [&str; 5] = ["libffi", "_ctypes", "ctypes", "_cffi_backend", "cffi"];

/// Whether a library has one of these names, whatever its version.
fn is_one_of(path: &str, names: &[&str]) -> bool {
    names.iter().any(|name| name.as_bytes() == nvidia::stem(path.as_bytes()))
}

fn is_libpython(name: &str) -> bool {
    name.strip_prefix("libpython").is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether the frame is in a shared library that is an owner by itself, and no part of a package or the program.
pub fn is_lone_library(frame: &NativeFrame, part: &Part) -> bool {
    let path = String::from_utf8_lossy(&frame.object);
    matches!(part, Part::Owner(owner, _) if path.contains(".so") && *owner == library_name(&path))
}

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

/// Whether a file lies in a compiler's cache, as `ab/cab….py` does for `torch.compile`. Nobody writes such a name.
fn is_named_by_its_hash(file: &str) -> bool {
    let mut parts = file.rsplit('/');
    let stem = parts.next().and_then(|name| name.strip_suffix(".py")).unwrap_or_default();
    let is_hash = stem.len() >= 32 && stem.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    is_hash && parts.next() == stem.get(1..3)
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a library comes from the system's packages or conda's.
fn is_from_distribution(program: &Program, path: &str) -> bool {
    conda_environment(program, &without_dots(Path::new(path))).is_some()
        || starts_with_any(path, &["/usr/lib/", "/usr/lib64/", "/usr/libexec/", "/lib/", "/lib64/"])
}

/// The `cuda` packages are bindings, and `nvidia/NAME/lib` holds the toolkit's libraries. Other packages under
/// `nvidia`, such as DALI, work on their own account.
fn is_toolkit(installed: &Installed, project: &str) -> bool {
    let is_library = installed.inside[0] == "nvidia" && installed.inside.get(2).is_some_and(|folder| folder == "lib");
    is_library || project.split('.').next() == Some("cuda")
}

#[derive(Default)]
pub struct Paths {
    packages: Packages,
}

impl Paths {
    /// The part that a file plays if it is in an installed package.
    fn package(&mut self, program: &Program, path: &str) -> Option<Part> {
        let installed = self.packages.find(program, path)?;
        let mut project = installed.project(program);
        if is_toolkit(&installed, &project) {
            return Some(Part::Vendor);
        }
        if BINDINGS.contains(&project.as_str()) {
            return Some(Part::Binding);
        }
        // Some of NVIDIA's wheels put an `__init__.py` into the folder that they all share.
        if project == "nvidia" && installed.inside.len() > 2 {
            project = installed.inside[..2].join(".");
        }
        Some(Part::Owner(project.into(), Author::Package))
    }

    /// Whether a file is in the installed package that the program is named after.
    pub fn is_in_package_of(&mut self, program: &Program, file: &str) -> bool {
        let Some(installed) = self.packages.find(program, file) else { return false };
        !program.name.ends_with(".py") && program.name.split('.').next() == Some(&installed.inside[0])
    }

    pub fn native(&mut self, program: &Program, object: &[u8]) -> Part {
        let path = &*String::from_utf8_lossy(object);
        let name = file_name(path);
        if starts_with_any(name, &["libcuda.so", wire::AGENT_PREFIX]) {
            Part::Hidden
        } else if path == program.executable && !program.is_python() {
            Part::Owner(program.own_code.clone(), Author::User)
        } else if nvidia::is_go_between(object) {
            Part::Vendor
        } else if is_one_of(path, &BINDINGS) {
            Part::Binding
        } else if path.is_empty() || is_one_of(path, &SYSTEM_LIBRARIES) || path.contains("/lib-dynload/") {
            Part::System
        } else if is_libpython(name) || path == program.executable {
            Part::Interpreter
        } else if let Some(part) = self.package(program, path) {
            part
        } else if let Some(project) = self.packages.conda_project(program, path) {
            Part::Owner(project.into(), Author::Package)
        } else if is_extension(path) {
            Part::Extension(program.own_code.clone())
        } else if is_from_distribution(program, path) {
            Part::Owner(library_name(path), Author::Package)
        } else {
            Part::Owner(library_name(path), Author::User)
        }
    }

    pub fn python(&mut self, program: &Program, file: &str) -> Part {
        let is_typed = starts_with_any(file, &["<stdin", "<ipython", "<python-input", "<console>"])
            || file == "<string>" && program.is_typed;
        // pip generates the script that starts a tool.
        let is_generated = file.starts_with('<') && !is_typed || program.is_tool() && *file_name(file) == *program.name;
        match self.package(program, file) {
            Some(part) => part,
            None if is_in_python_folder(file) || is_generated || is_named_by_its_hash(file) => Part::System,
            None => Part::Owner(program.own_code.clone(), Author::User),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program() -> Program {
        let command = crate::blame::command::Command { words: &[], executable: "/usr/bin/python3.12" };
        Program::new("train.py".into(), &command, None, std::time::SystemTime::now())
    }

    fn package(name: &str) -> Part {
        Part::Owner(name.into(), Author::Package)
    }

    /// Makes the files in a fresh folder, and gives the part that the first one plays.
    fn part_among(files: &[(&str, &str)]) -> Part {
        let folder = tempfile::tempdir().unwrap();
        for (file, content) in files {
            let path = folder.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        Paths::default().native(&program(), folder.path().join(files[0].0).as_os_str().as_encoded_bytes())
    }

    #[test]
    fn a_library_is_known_by_its_whole_name() {
        let part = |name: &str| Paths::default().native(&program(), format!("/opt/{name}").as_bytes());
        for name in ["libdlib", "libc-ares", "libffindex", "libcublas_wrapper", "libnpp_filter", "libpythonic"] {
            let name = format!("{name}.so");
            assert_eq!(part(&name), Part::Owner(name.as_str().into(), Author::User));
        }
        for name in ["libc-2.17.so", "libgomp-a34b3233.so.1", "ld-linux-x86-64.so.2", "libdl.so.2"] {
            assert_eq!(part(name), Part::System, "{name}");
        }
        for name in ["libcublasLt.so.13", "libcudnn_engines_precompiled.so.9", "libnvrtc-672ee683.so.11.2"] {
            assert_eq!(part(name), Part::Vendor, "{name}");
        }
    }

    #[test]
    fn packages_that_share_a_namespace_are_owners_of_their_own() {
        let dali = [("site-packages/nvidia/dali/libdali.so", ""), ("site-packages/nvidia/__init__.py", "")];
        assert_eq!(part_among(&dali), package("nvidia.dali"));
        assert_eq!(part_among(&[("site-packages/nvidia/cu13/lib/libnew.so", "")]), Part::Vendor);
        let video = [("site-packages/acme/gpu/video/a.so", ""), ("site-packages/acme/gpu/video/__init__.py", "")];
        assert_eq!(part_among(&video), package("acme.gpu.video"));
        let inner =
            ["site-packages/torch/nn/a.so", "site-packages/torch/nn/__init__.py", "site-packages/torch/__init__.py"];
        assert_eq!(part_among(&inner.map(|file| (file, ""))), package("torch"));
    }

    #[test]
    fn condas_libraries_belong_to_their_python_package() {
        let record = ("conda-meta/libtorch-2.10.0-cuda_0.json", r#"{"files": ["lib/libc10.so"]}"#);
        let torch = ("lib/python3.12/site-packages/torch/__init__.py", "");
        assert_eq!(part_among(&[("lib/libc10.so", ""), record, torch]), package("torch"));
        assert_eq!(part_among(&[("lib/libother.so", ""), record, torch]), package("libother.so"));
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
    fn code_that_a_compiler_has_cached_is_not_the_users() {
        let is_users = |file: &str| Paths::default().python(&program(), file).is_users();
        let name = "cq5xdm3zhyk2w7ua6nbf4lrt2pvo3ejg5sicx7d4hqzmw2yka6nb.py";
        assert!(!is_users(&format!("/tmp/cache/q5/{name}")) && is_users(&format!("/home/app/{name}")));
    }

    #[test]
    fn a_string_is_the_users_code_only_on_the_users_command_line() {
        let is_users = |is_typed| Paths::default().python(&Program { is_typed, ..program() }, "<string>").is_users();
        assert!(is_users(true) && !is_users(false));
    }
}
