//! What `/proc` says about a process. Any of it may vanish or be denied, and is then simply absent.

use crate::blame::Program;
use crate::blame::command::{Command, Entry};
use crate::event::{Name, Pid};
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MOST_DESCENDANTS: usize = 100_000;
const LONGEST_COMMAND: usize = 1000;
/// The unit of the times in `/proc`, on every Linux.
const TICK: Duration = Duration::from_millis(10);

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
    // Places among the fields that follow the process's name.
    const STATE: usize = 0;
    const PARENT: usize = 1;
    const THREADS: usize = 17;
    const STARTED: usize = 19;
    let stat = read(pid, "stat");
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let parent = fields.get(PARENT)?.parse().ok().map(Pid::new);
    let identity = Identity { pid, parent, started: fields.get(STARTED)?.parse().ok()? };
    // The main thread can end before the others, and then looks like a zombie.
    Some((identity, !matches!(fields[STATE], "Z" | "X") || fields[THREADS] != "1"))
}

impl Identity {
    pub fn of(pid: Pid) -> Option<Identity> {
        Some(stat(pid)?.0)
    }

    /// Also for a process that ended before we could look.
    pub fn of_or_gone(pid: Pid) -> Identity {
        Identity::of(pid).unwrap_or(Identity::gone(pid))
    }

    pub fn gone(pid: Pid) -> Identity {
        Identity { pid, parent: None, started: u64::MAX }
    }

    pub fn is_alive(&self) -> bool {
        matches!(stat(self.pid), Some((now, true)) if now.started == self.started)
    }
}

/// The value of one line of a `status` file.
pub fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// Whether a signal or a debugger has stopped it.
pub fn is_stopped(pid: Pid) -> bool {
    field(&read(pid, "status"), "State").is_some_and(|state| state.starts_with(['T', 't']))
}

/// One of the sets of signals in a `status` file, with signal 1 in the lowest bit.
pub fn signal_mask(status: &str, name: &str) -> Option<u64> {
    u64::from_str_radix(field(status, name)?, 16).ok()
}

fn arguments(pid: Pid) -> Vec<String> {
    read(pid, "cmdline").split_terminator('\0').map(str::to_owned).collect()
}

fn executable(pid: Pid) -> String {
    let file = fs::read_link(path(pid, "exe")).unwrap_or_default().to_string_lossy().into_owned();
    file.strip_suffix(" (deleted)").unwrap_or(&file).to_owned()
}

/// Whether a word names the process's executable, as a path or as a command.
pub fn leads_to(pid: Pid, word: &str, executable: &str) -> bool {
    let mut folders = vec![path(pid, "cwd")];
    folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    folders.iter().any(|folder| folder.join(word).canonicalize().is_ok_and(|real| real == Path::new(executable)))
}

/// A word that Python was given as its script is taken only if there is such a file.
pub fn name(pid: Pid) -> Option<Name> {
    let command = Command { words: &arguments(pid), executable: &executable(pid) };
    if let Entry::Script(script) = command.entry() {
        let start = if script.starts_with('/') { "root" } else { "cwd" };
        path(pid, start).join(script.trim_start_matches('/')).metadata().ok()?;
    }
    command.name(|word| leads_to(pid, word, command.executable))
}

/// The latest moment at which the process can have started or, for a fork, its parent with the same command line.
pub fn started(pid: Pid) -> Option<SystemTime> {
    let mut first = Identity::of(pid)?;
    let words = arguments(pid);
    while let Some(parent) = first.parent.and_then(Identity::of)
        && !words.is_empty()
        && arguments(parent.pid) == words
    {
        first = parent;
    }
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    // Some sandboxes give 0 for every process.
    let since_boot = TICK.checked_mul(u32::try_from(first.started).ok().filter(|ticks| *ticks > 0)?)?;
    SystemTime::now().checked_sub(uptime.saturating_sub(since_boot + TICK))
}

pub fn program(pid: Pid) -> Program {
    let command = Command { words: &arguments(pid), executable: &executable(pid) };
    let name = short_name(pid).unwrap_or("the program".into());
    Program::new(name, &command, foreign_root(pid), started(pid).unwrap_or(SystemTime::now()))
}

/// Whether a process that speaks to us is our user's, or one that we started. Anyone can reach an abstract socket.
pub fn is_ours(pid: Pid, uid: u32) -> bool {
    uid == nix::unistd::geteuid().as_raw()
        || descendants(Pid::new(std::process::id())).iter().any(|child| child.pid == pid)
}

/// Its script's or program's name, or else the kernel's for it, which has 15 bytes.
pub fn short_name(pid: Pid) -> Option<Name> {
    name(pid).or_else(|| Some(field(&read(pid, "status"), "Name")?.into()))
}

fn numbered(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn all() -> impl Iterator<Item = Pid> {
    numbered(Path::new("/proc")).map(Pid::new)
}

pub fn threads(pid: Pid) -> impl Iterator<Item = u32> {
    numbered(&path(pid, "task"))
}

fn children(parent: Pid) -> Vec<Identity> {
    let mut children = Vec::new();
    for tid in threads(parent) {
        for pid in read(parent, &format!("task/{tid}/children")).split_whitespace().flat_map(str::parse) {
            children.extend(Identity::of(Pid::new(pid)));
        }
    }
    children
}

/// Parents come before their children.
pub fn descendants(root: Pid) -> Vec<Identity> {
    // Listing every process is the slow way, for kernels that do not list a thread's children.
    let is_listed = Path::new("/proc/thread-self/children").exists();
    let everyone: Vec<Identity> = if is_listed { Vec::new() } else { all().filter_map(Identity::of).collect() };
    let mut found = Vec::new();
    let mut pending = vec![root];
    while found.len() < MOST_DESCENDANTS
        && let Some(parent) = pending.pop()
    {
        let below = match is_listed {
            true => children(parent),
            false => everyone.iter().copied().filter(|other| other.parent == Some(parent)).collect(),
        };
        // After an attach to one of our own ancestors, neither we nor our workers are a part of the program.
        for child in below.into_iter().filter(|child| child.pid.0 != std::process::id()) {
            pending.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// Whether `text` is in the environment that the process started with. None if it cannot be read.
pub fn environment_has(pid: Pid, text: &[u8]) -> Option<bool> {
    let environment = fs::read(path(pid, "environ")).ok()?;
    Some(environment.windows(text.len().max(1)).any(|window| window == text))
}

/// The number that a launcher gave the process.
pub fn rank(pid: Pid) -> Option<u32> {
    crate::event::wire::RANK_VARIABLES.iter().find_map(|name| variable(pid, name)?.parse().ok())
}

/// Its value when the process started.
pub fn variable(pid: Pid, name: &str) -> Option<String> {
    read(pid, "environ").split('\0').find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// A thread's number in its own PID namespace, which is the one that an agent gives.
pub fn own_tid(pid: Pid, tid: u32) -> u32 {
    let status = read(pid, &format!("task/{tid}/status"));
    field(&status, "NSpid").and_then(|numbers| numbers.split_whitespace().last()?.parse().ok()).unwrap_or(tid)
}

/// The process's open files whose names start with `prefix`, as paths that open them.
pub fn open_files(pid: Pid, prefix: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for number in numbered(&path(pid, "fd")) {
        let file = path(pid, &format!("fd/{number}"));
        if fs::read_link(&file).unwrap_or_default().as_os_str().as_bytes().starts_with(prefix.as_bytes()) {
            files.push(file);
        }
    }
    files
}

/// The process's file system, if it is in another mount namespace or under another root.
pub fn foreign_root(pid: Pid) -> Option<PathBuf> {
    for entry in ["ns/mnt", "root"] {
        if let Ok(theirs) = fs::read_link(path(pid, entry))
            && fs::read_link(Path::new("/proc/self").join(entry)).ok() != Some(theirs)
        {
            return Some(path(pid, "root"));
        }
    }
    None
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
        self.path.file_name().unwrap_or_default().as_bytes().starts_with(prefix.as_bytes())
    }
}

fn parse_mapping(line: &[u8]) -> Option<Mapping> {
    let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let (start, end) = std::str::from_utf8(fields.first()?).ok()?.split_once('-')?;
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        executable: fields.get(1)?.contains(&b'x'),
        offset: hex(std::str::from_utf8(fields.get(2)?).ok()?)?,
        path: OsStr::from_bytes(fields.get(5).copied().unwrap_or_default().trim_ascii_start()).into(),
    })
}

pub fn mappings(pid: Pid) -> Vec<Mapping> {
    fs::read(path(pid, "maps")).unwrap_or_default().split(|byte| *byte == b'\n').filter_map(parse_mapping).collect()
}

/// The first mapping of a file whose name starts with `prefix`.
pub fn find_mapping(pid: Pid, prefix: &str) -> Option<Mapping> {
    mappings(pid).into_iter().find(|mapping| mapping.is_named(prefix))
}

pub fn has_driver(pid: Pid) -> bool {
    read(pid, "maps").contains("/libcuda.so")
}

/// Who runs what, as `top` would show it.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub user: String,
    pub command: String,
    /// It is a ctxtop, or a worker of one.
    pub is_ours: bool,
}

/// None if the process is not to be seen here, as when NVML gives a host's pid in a container.
pub fn describe(pid: Pid) -> Option<Description> {
    let status = read(pid, "status");
    let uid: u32 = field(&status, "Uid")?.split_whitespace().next()?.parse().ok()?;
    let user = match nix::unistd::User::from_uid(uid.into()) {
        Ok(Some(user)) => user.name,
        _ => uid.to_string(),
    };
    let mut command =
        crate::text::shorten(read(pid, "cmdline").replace('\0', " ").trim(), LONGEST_COMMAND).into_owned();
    if command.is_empty() {
        command = field(&status, "Name")?.to_owned();
    }
    let is_ours =
        matches!((fs::read_link(path(pid, "exe")), fs::read_link("/proc/self/exe")), (Ok(a), Ok(b)) if a == b);
    Some(Description { user, command, is_ours })
}

/// Every process that has the driver loaded. NVML may give host pids, or none.
pub fn driver_users() -> Vec<Pid> {
    all().filter(|pid| has_driver(*pid)).collect()
}
