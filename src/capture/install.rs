//! Puts the embedded agent where a process can load it, and where no other user can swap it.

use super::procfs;
use crate::blame::under_root;
use crate::event::wire::{AGENT_PREFIX, FOLDER_PREFIX};
use anyhow::{Context, Result, bail, ensure};
use nix::unistd::geteuid;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[cfg(has_agent)]
const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));
#[cfg(not(has_agent))]
const AGENT: &[u8] = &[];

const SHARED_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub fn require_agent() -> Result<()> {
    ensure!(
        !AGENT.is_empty(),
        "this build cannot watch programs: that needs x86-64 Linux with glibc. Lessons, `check`, `replay` and `report` work here"
    );
    Ok(())
}

/// It changes with the agent, so that two versions never take each other's file.
fn file_name() -> String {
    format!("{AGENT_PREFIX}-{:08x}.so", crc32fast::hash(AGENT))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Whether a library in this folder can be loaded.
#[cfg(target_os = "linux")]
pub fn allows_code(folder: &Path) -> bool {
    use nix::sys::statvfs::{FsFlags, statvfs};
    statvfs(folder).is_ok_and(|found| !found.flags().contains(FsFlags::ST_NOEXEC))
}

#[cfg(not(target_os = "linux"))]
pub fn allows_code(_: &Path) -> bool {
    true
}

/// Whether only we and root can rename or replace what is in this folder, or any above it.
fn is_guarded(folder: &Path) -> bool {
    let guarded = |folder: &Path| {
        fs::metadata(folder).is_ok_and(|found| {
            [0, geteuid().as_raw()].contains(&found.uid()) && (found.mode() & 0o002 == 0 || found.mode() & 0o1000 != 0)
        })
    };
    folder.canonicalize().is_ok_and(|folder| folder.ancestors().all(guarded))
}

/// A folder of ours that outlives this run, under the user's cache or else a shared folder.
pub fn lasting_folder() -> Result<PathBuf> {
    let cache =
        variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))).map(|cache| cache.join("ctxtop"));
    let shared = [std::env::temp_dir()]
        .into_iter()
        .chain(SHARED_FOLDERS.map(PathBuf::from))
        .map(|folder| folder.join(format!("ctxtop-{}", geteuid())));
    let usable = |folder: &PathBuf| {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok();
        let private = fs::symlink_metadata(folder)
            .is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0);
        made && private && is_guarded(folder) && allows_code(folder) && tempfile::tempfile_in(folder).is_ok()
    };
    cache.into_iter().chain(shared).find(usable).context(
        "no private folder can hold the agent. Set XDG_CACHE_HOME to a folder of yours that is not mounted noexec",
    )
}

/// The agent at a path that stays valid.
pub fn lasting() -> Result<PathBuf> {
    require_agent()?;
    let folder = lasting_folder()?;
    let path = folder.join(file_name());
    if fs::read(&path).ok().as_deref() != Some(AGENT) {
        // Renamed into place, since a running program may have the old file mapped.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(AGENT).with_context(|| format!("cannot write the agent to {}", folder.display()))?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// The agent in a private folder that is removed again.
pub struct Temporary {
    folder: tempfile::TempDir,
    /// The agent's path as the watched process sees it.
    pub path: PathBuf,
    /// Locked for as long as we live, which tells a later ctxtop to leave the folder alone.
    _lock: nix::fcntl::Flock<File>,
}

fn lock(folder: &Path) -> Option<nix::fcntl::Flock<File>> {
    nix::fcntl::Flock::lock(File::open(folder).ok()?, nix::fcntl::FlockArg::LockExclusiveNonblock).ok()
}

/// A process that still names the agent may yet load it, so its path must not be free for the taking.
fn is_named_by_a_process(folder: &Path) -> bool {
    procfs::all().any(|pid| procfs::environment_has(pid, folder.as_os_str().as_encoded_bytes()) == Some(true))
}

/// Removes the folders of ctxtops that were killed, or whose programs outlived them.
fn sweep(parent: &Path) {
    let ours = fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| {
        let old = |found: &fs::Metadata| {
            found.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age.as_secs() >= 2)
        };
        entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw() && old(&found))
    });
    for folder in
        ours.map(|entry| entry.path()).filter(|folder| lock(folder).is_some() && !is_named_by_a_process(folder))
    {
        let _ = fs::remove_dir_all(folder);
    }
}

impl Temporary {
    pub fn new() -> Result<Temporary> {
        Temporary::for_process(None, geteuid().as_raw())
    }

    /// `root` is the process's file system if that is not ours, and `uid` its user.
    pub fn for_process(root: Option<&Path>, uid: u32) -> Result<Temporary> {
        require_agent()?;
        let own = root.is_none() && uid == geteuid().as_raw();
        let preferred = [Some(std::env::temp_dir()), variable("XDG_RUNTIME_DIR"), variable("HOME")]
            .into_iter()
            .flatten()
            .filter(|_| own);
        let mut reason = "each is mounted noexec, or is open to other users".to_owned();
        for place in
            preferred.chain(SHARED_FOLDERS.map(PathBuf::from)).filter_map(|place| std::path::absolute(place).ok())
        {
            let here = under_root(root, &place);
            if allows_code(&here) && (root.is_some() || is_guarded(&here)) {
                match Temporary::create(&here, &place, uid) {
                    Ok(made) => return Ok(made),
                    Err(error) => reason = format!("{}: {error}", place.display()),
                }
            }
        }
        bail!(
            "no folder can hold the agent ({reason}). Set TMPDIR to a folder of yours that has room and is not mounted noexec"
        )
    }

    fn create(here: &Path, seen_as: &Path, uid: u32) -> Result<Temporary> {
        sweep(here);
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .rand_bytes(16)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(here)?;
        let lock = lock(folder.path()).context("it cannot be locked")?;
        let mut file =
            File::options().write(true).create_new(true).mode(0o500).open(folder.path().join(file_name()))?;
        file.write_all(AGENT)?;
        if uid != geteuid().as_raw() {
            std::os::unix::fs::fchown(&file, Some(uid), None)?;
            std::os::unix::fs::fchown(&*lock, Some(uid), None)?;
        }
        let path = seen_as.join(folder.path().file_name().unwrap_or_default()).join(file_name());
        Ok(Temporary { folder, path, _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Leaves the folder for a later ctxtop to remove, once no process names it.
    pub fn keep(&mut self) {
        self.folder.disable_cleanup(true);
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if is_named_by_a_process(self.folder.path()) {
            self.keep();
        }
    }
}
