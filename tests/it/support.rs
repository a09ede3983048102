//! Builds the stand-in driver and the test programs, and runs ctxtop on them.

use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const CTXTOP: &str = env!("CARGO_BIN_EXE_ctxtop");

pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = std::fs::read_dir(source(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

#[rustfmt::skip]
const BUILDS: [(&str, &str); 17] = [
    ("stripped", "-s programs/stripped.c -ldl"),
    ("libcuda.so.1", "-O1 -shared -fPIC standin/cuda.c -Wl,-soname,libcuda.so.1 -ldl \
                      programs/handshake.c -Wl,--wrap=sched_yield,--wrap=usleep,--wrap=pthread_mutex_lock"),
    ("odd/libcuda.so.1", "-shared -fPIC -DODD_STUBS standin/cuda.c -Wl,-soname,libcuda.so.1 -ldl"),
    ("libnvidia-ml.so.1", "-shared -fPIC standin/nvml.c"),
    ("libcudart.so", "-shared -fPIC standin/cudart.c -l:libcuda.so.1"),
    ("libframework.so", "-shared -fPIC programs/framework.c standin/cudart.c -Wl,-Bsymbolic -l:libcuda.so.1"),
    ("libtool.so", "-shared -fPIC programs/tool.c"),
    ("kinds", "-g programs/kinds.c -lcudart -lframework -l:libcuda.so.1"),
    ("conduct", "-g programs/conduct.c -l:libcuda.so.1"),
    ("hostile", "-g programs/hostile.c -lframework -l:libcuda.so.1 -ldl"),
    ("memory", "-g programs/memory.c -l:libcuda.so.1"),
    ("waits", "-g programs/waits.c -lcudart -l:libcuda.so.1"),
    ("repeats", "-g programs/repeats.c -lcudart -l:libcuda.so.1"),
    ("reload", "-g programs/reload.c -ldl"),
    ("transfer", "programs/transfer.c -l:libcuda.so.1"),
    ("busy", "-O2 programs/busy.c -l:libcuda.so.1 -ldl -lm"),
    // cudarc looks for this name first, and must not find a real driver under it.
    ("libcuda.so", ""),
];

/// The folder is named after its sources, so that test processes share one build and never see a stale one.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = [files("tests/standin"), files("tests/programs")]
        .concat()
        .into_iter()
        .flat_map(|file| std::fs::read(file).unwrap_or_default());
    let name = format!(
        "standin-{:08x}",
        crc32fast::hash(&sources.chain(format!("{BUILDS:?}{:?}", source("")).bytes()).collect::<Vec<u8>>())
    );
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !built.exists() {
        let fresh = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        std::fs::create_dir(fresh.path().join("odd")).unwrap();
        for (output, flags) in BUILDS {
            let output = fresh.path().join(output);
            if flags.is_empty() {
                std::os::unix::fs::symlink("libcuda.so.1", output).unwrap();
                continue;
            }
            let mut cc = Command::new("cc");
            cc.current_dir(source("tests"))
                .args(["-pthread", "-Istandin", "-L"])
                .arg(fresh.path())
                .args(flags.split(' '))
                .arg("-o")
                .arg(output);
            assert!(cc.status().unwrap().success(), "{flags}");
        }
        let _ = std::fs::rename(fresh.path(), &built);
    }
    built
});

pub fn built(name: &str) -> String {
    BUILT.join(name).to_str().unwrap().to_owned()
}

/// A command that finds the stand-in driver.
pub fn command(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env("LD_LIBRARY_PATH", &*BUILT)
        .env("XDG_CACHE_HOME", BUILT.join("cache"))
        // It cannot be written, so no test finds the progress of another.
        .env("XDG_STATE_HOME", "/dev/null")
        .env_remove("CUDA_INJECTION64_PATH");
    command
}

pub struct Done {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn finish(command: &mut Command) -> Done {
    use std::os::unix::process::ExitStatusExt;
    let output = command.output().unwrap();
    let code = output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap());
    Done {
        code,
        out: String::from_utf8_lossy(&output.stdout).into_owned(),
        err: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

pub fn ctxtop(arguments: &[&str]) -> Done {
    finish(&mut command(CTXTOP, arguments))
}

/// Runs a program under `ctxtop run`. It must print nothing to standard error.
pub fn watched(program: &[&str]) -> (Done, Value) {
    let done = ctxtop(&[&["run", "--format", "json", "--"], program].concat());
    let report = json(&done.err);
    (done, report)
}

pub fn report_of(trace: &str) -> Value {
    json(&ctxtop(&["report", "--format", "json", trace]).out)
}

/// Reads a trace that is still being written until its report shows something, and says whether it came to that.
pub fn await_report(trace: &str, shows: impl Fn(&Value) -> bool) -> bool {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(30) {
        // A trace that has only just been made gives no report yet.
        if let Ok(report) = serde_json::from_str::<Value>(&ctxtop(&["report", "--format", "json", trace]).out)
            && report["processes"][0]["threads"].is_array()
            && shows(&report)
        {
            return true;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    false
}

pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The findings that are more than notes.
pub fn faults(report: &Value) -> Vec<&Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] != "note").collect()
}

/// Whether one of the first three lines of user code in the cause has this text.
pub fn blames(finding: &Value, text: &str) -> bool {
    let own = finding["cause"]["frames"].as_array().unwrap().iter().filter(|frame| frame["user"] == true);
    own.take(3).any(|frame| frame["source"].as_str().unwrap_or_default().contains(text))
}

/// The paths in a variable that `.ci/run` sets.
pub fn provided(variable: &str) -> Vec<PathBuf> {
    let paths = std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}, as .ci/run does"));
    std::env::split_paths(&paths).collect()
}

/// A process's state, as one letter.
pub fn state(pid: u32) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.chars().next().unwrap()
}

/// The limit only turns a hang into a failure.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn signal(pid: u32, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), signal).unwrap();
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Builds C code against the stand-in. It needs no `#include`, and `UP` makes GPU 0's primary context current.
    pub fn program(&self, name: &str, code: &str, flags: &[&str]) -> String {
        let mut cc = Command::new("cc");
        cc.args(["-g", "-w", "-pthread", "-D_GNU_SOURCE", "-include"]).arg(source("tests/programs/snippet.h"));
        cc.arg(self.write(&format!("{name}.c"), code)).args(flags).args(["-o", &self.path(name)]);
        let done = finish(cc.arg("-L").arg(&*BUILT).args(["-lcudart", "-l:libcuda.so.1", "-ldl"]));
        assert!(done.code == 0, "{}", done.err);
        self.path(name)
    }

    pub fn library(&self, name: &str, code: &str, flags: &[&str]) -> String {
        self.program(name, code, &[&["-shared", "-fPIC"], flags].concat())
    }
}

/// A process that has printed "ready", and waits for a line.
pub struct Running {
    pub child: Child,
    out: BufReader<ChildStdout>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut running = Running { out: BufReader::new(child.stdout.take().unwrap()), child };
        running.await_ready();
        running
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn await_ready(&mut self) {
        assert!((&mut self.out).lines().any(|line| line.unwrap() == "ready"));
    }

    pub fn next_line(&mut self) -> String {
        (&mut self.out).lines().next().unwrap().unwrap()
    }

    pub fn skip_output(&mut self) {
        std::io::copy(&mut self.out, &mut std::io::sink()).unwrap();
    }

    pub fn go_on(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Closes its input, and waits for its end.
    pub fn finish(mut self) -> Done {
        drop(self.child.stdin.take());
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        let mut out = String::new();
        let mut err = String::new();
        self.out.read_to_string(&mut out).unwrap();
        self.child.stderr.take().unwrap().read_to_string(&mut err).unwrap();
        Done { code: self.child.wait().unwrap().code().unwrap_or(-1), out, err }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
