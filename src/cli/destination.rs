//! The files that ctxtop writes, and the files that it must not overwrite.

use crate::capture::procfs;
use crate::event::Pid;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A file that is opened early, so that a bad path is refused at once, and emptied late, so that a
/// run that fails to start loses nothing.
pub struct Destination {
    pub path: PathBuf,
    file: File,
    /// We made it, and have not used it yet.
    provisional: bool,
}

impl Destination {
    pub fn open(path: &Path) -> Result<Destination> {
        let provisional = path.symlink_metadata().is_err();
        let file = File::options()
            .append(true)
            .create(true)
            .open(path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Destination { path: path.to_owned(), file, provisional })
    }

    /// A new trace in a folder that other tasks, on other machines too, are writing to.
    pub fn in_folder(folder: &Path) -> Result<Destination> {
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().replace('/', "_");
        let rank = procfs::rank(Pid::new(std::process::id())).map_or(String::new(), |rank| format!("rank{rank}-"));
        let prefix = format!("{rank}{host}-");
        let suffix = format!(".{}", super::traces::EXTENSION);
        let make = || -> Result<_> {
            std::fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            Ok(builder
                .prefix(&prefix)
                .suffix(&suffix)
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(folder)?
                .keep()?)
        };
        let (file, path) = make().with_context(|| format!("cannot write a trace in {}", folder.display()))?;
        Ok(Destination { path, file, provisional: true })
    }

    pub fn begin(mut self) -> Result<File> {
        self.provisional = false;
        if self.file.metadata()?.is_file() && !is_open_stream(&self.path) {
            self.file.set_len(0)?;
        }
        Ok(self.file.try_clone()?)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if self.provisional {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path: &Path| path.metadata().ok().filter(|found| found.is_file()).map(|found| (found.dev(), found.ino()));
    identity(a).is_some() && identity(a) == identity(b)
}

/// Whether the path stands for a stream that is open already, and may hold the program's own output.
fn is_open_stream(path: &Path) -> bool {
    let is_descriptor = (path.starts_with("/dev") || path.starts_with("/proc"))
        && path.parent().is_some_and(|folder| folder.ends_with("fd"));
    is_descriptor || is_same_file(path, Path::new("/dev/stdout")) || is_same_file(path, Path::new("/dev/stderr"))
}

/// Whether a command names the file: as its program, its input, an argument, an option's value, a word in
/// a shell line, or a Python module.
pub fn is_named_by(file: &Path, command: &[OsString]) -> bool {
    let mut named = vec![PathBuf::from("/dev/stdin")];
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        named.push(folder.join(&command[0]));
    }
    for argument in command {
        named.push(argument.into());
        let text = argument.to_string_lossy();
        let mut words = shlex::split(&text).unwrap_or_default();
        words.extend(text.split_once('=').map(|(_, value)| value.to_owned()));
        words.extend(text.split(|c: char| c.is_whitespace() || "=,:;&|<>()@'\"".contains(c)).map(str::to_owned));
        for word in words {
            named.push(format!("{}.py", word.replace('.', "/")).into());
            named.push(word.into());
        }
    }
    named.iter().any(|path| is_same_file(file, path))
}
