//! What `/proc` says about a process. Any of it may vanish or be denied, and is then simply absent.

use crate::blame::Program;
use crate::event::{Name, Pid};
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A process, told apart from a later one with its pid by when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub pid: Pid,
    pub parent: Option<Pid>,
    started: u64,
}

pub fn path(pid: Pid, entry: &str) -> PathBuf {
    format!("/proc/{pid}/{entry}").into()
}

pub fn read(pid: Pid, entry: &str) -> String {
    String::from_utf8_lossy(&fs::read(path(pid, entry)).unwrap_or_default()).into_owned()
}

/// The identity, and whether the process has not ended.
fn stat(pid: Pid) -> Option<(Identity, bool)> {
    let stat = read(pid, "stat");
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let identity =
        Identity { pid, parent: fields.get(1)?.parse().ok().map(Pid), started: fields.get(19)?.parse().ok()? };
    // The main thread can end before the others, and then looks like a zombie.
    Some((identity, !matches!(fields[0], "Z" | "X") || fields[17] != "1"))
}

impl Identity {
    pub fn of(pid: Pid) -> Option<Identity> {
        stat(pid).map(|(identity, _)| identity)
    }

    /// For a process that ended before we could look.
    pub fn gone(pid: Pid) -> Identity {
        Identity { pid, parent: None, started: u64::MAX }
    }

    pub fn is_alive(&self) -> bool {
        stat(self.pid).is_some_and(|(now, alive)| alive && now.started == self.started)
    }
}

/// The value of one line of a `status` file.
pub fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// One of the sets of signals in a `status` file, with signal 1 in the lowest bit.
pub fn signal_mask(status: &str, name: &str) -> Option<u64> {
    u64::from_str_radix(field(status, name)?, 16).ok()
}

pub fn name(pid: Pid) -> Option<Name> {
    Program::name_from(&read(pid, "cmdline").split_terminator('\0').map(str::to_owned).collect::<Vec<_>>())
}

fn numbered(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn all() -> impl Iterator<Item = Pid> {
    numbered(Path::new("/proc")).map(Pid)
}

pub fn threads(pid: Pid) -> impl Iterator<Item = u32> {
    numbered(&path(pid, "task"))
}

/// Parents come before their children.
pub fn descendants(root: Pid) -> Vec<Identity> {
    // Listing every process is the slow way, for kernels that do not list a thread's children.
    let listed = Path::new("/proc/thread-self/children").exists();
    let everyone: Vec<Identity> = if listed { Vec::new() } else { all().filter_map(Identity::of).collect() };
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(parent) = pending.pop().filter(|_| found.len() < 100_000) {
        let lists: Vec<String> =
            threads(parent).filter(|_| listed).map(|tid| read(parent, &format!("task/{tid}/children"))).collect();
        let children = lists
            .iter()
            .flat_map(|list| list.split_whitespace())
            .filter_map(|pid| Identity::of(Pid(pid.parse().ok()?)));
        for child in children.chain(everyone.iter().copied().filter(|other| other.parent == Some(parent))) {
            pending.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// Whether `text` is in the environment that the process started with. None if it cannot be read.
pub fn environment_has(pid: Pid, text: &[u8]) -> Option<bool> {
    let environment = fs::read(path(pid, "environ")).ok().filter(|_| !text.is_empty())?;
    Some(environment.windows(text.len()).any(|window| window == text))
}

/// The process's open files whose names start with `prefix`, as paths that open them.
pub fn open_files(pid: Pid, prefix: &str) -> Vec<PathBuf> {
    let descriptors = numbered(&path(pid, "fd")).map(|fd| path(pid, &format!("fd/{fd}")));
    descriptors
        .filter(|fd| fs::read_link(fd).is_ok_and(|target| target.as_os_str().as_bytes().starts_with(prefix.as_bytes())))
        .collect()
}

/// The process's file system, if it is in another mount namespace or under another root.
pub fn foreign_root(pid: Pid) -> Option<PathBuf> {
    let same = |entry| {
        fs::read_link(path(pid, entry))
            .ok()
            .is_none_or(|theirs| fs::read_link(Path::new("/proc/self").join(entry)).is_ok_and(|ours| ours == theirs))
    };
    (!same("ns/mnt") || !same("root")).then(|| path(pid, "root"))
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub range: Range<u64>,
    pub executable: bool,
    pub offset: u64,
    pub path: PathBuf,
}

impl Mapping {
    pub fn is_named(&self, prefix: &str) -> bool {
        self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }
}

pub fn mappings(pid: Pid) -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let (start, end) = std::str::from_utf8(fields.first()?).ok()?.split_once('-')?;
        let path = OsStr::from_bytes(fields.get(5).map_or(&[][..], |path| path.trim_ascii_start())).into();
        Some(Mapping {
            range: hex(start)?..hex(end)?,
            executable: fields.get(1)?.contains(&b'x'),
            offset: hex(std::str::from_utf8(fields.get(2)?).ok()?)?,
            path,
        })
    };
    fs::read(path(pid, "maps")).unwrap_or_default().split(|byte| *byte == b'\n').filter_map(parse).collect()
}

pub fn has_driver(pid: Pid) -> bool {
    read(pid, "maps").contains("/libcuda.so")
}

/// Every process that has the driver loaded and is none of ours. NVML may give host pids, or none.
pub fn driver_users() -> Vec<(Pid, Name)> {
    let own = Pid(std::process::id());
    let users = all().filter(|pid| {
        *pid != own && has_driver(*pid) && Identity::of(*pid).is_some_and(|identity| identity.parent != Some(own))
    });
    users.map(|pid| (pid, name(pid).unwrap_or_else(|| read(pid, "comm").trim().into()))).collect()
}
