//! The real binary in a pseudo-terminal.

use crate::support::*;
use nix::sys::signal::Signal;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    parser: Arc<Mutex<vt100::Parser>>,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

impl Terminal {
    pub fn open(arguments: &[&str], columns: u16, rows: u16) -> Terminal {
        Terminal::with(&[], arguments, columns, rows)
    }

    pub fn with(variables: &[(&str, &str)], arguments: &[&str], columns: u16, rows: u16) -> Terminal {
        let pair = native_pty_system().openpty(size(columns, rows)).unwrap();
        let mut command = CommandBuilder::new(CTXTOP);
        command.args(arguments);
        for name in ["TERM", "NO_COLOR", "CUDA_INJECTION64_PATH"] {
            command.env_remove(name);
        }
        command.env("XDG_STATE_HOME", "/dev/null");
        for (name, value) in variables {
            command.env(name, value);
        }
        command.env("LD_LIBRARY_PATH", &*BUILT);
        command.env("LC_ALL", "C.UTF-8");
        let parser = Arc::new(Mutex::new(vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0)));
        let mut output = pair.master.try_clone_reader().unwrap();
        let fed = parser.clone();
        let child = pair.slave.spawn_command(command).unwrap();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                fed.lock().unwrap().process(&bytes[..count]);
            }
        });
        Terminal { child, keys: pair.master.take_writer().unwrap(), master: pair.master, parser }
    }

    pub fn screen(&self) -> vt100::Screen {
        self.parser.lock().unwrap().screen().clone()
    }

    /// Presses keys, and waits until the screen shows `text`.
    pub fn press(&mut self, keys: &str, text: &str) -> &mut Terminal {
        self.keys.write_all(keys.as_bytes()).unwrap();
        let shown = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually(text, || self.screen().contents().contains(text))
        }));
        assert!(shown.is_ok(), "{}", self.screen().contents());
        self
    }

    pub fn quit(&mut self) {
        self.keys.write_all(b"q").unwrap();
        assert!(self.child.wait().unwrap().success());
    }

    fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// The shell that keeps a watched program's output does not count.
    fn first_child(&self) -> u32 {
        let is_relay = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("until cat"))
        };
        let parent = format!(") S {} ", self.pid());
        let is_child =
            |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(&parent));
        let mut found = None;
        eventually("it has a child", || {
            found = std::fs::read_dir("/proc")
                .unwrap()
                .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
                .find(|pid| is_child(pid) && !is_relay(pid));
            found.is_some()
        });
        found.unwrap()
    }

    /// Returns the GPU worker, which any of ctxtop's threads may have started.
    fn worker(&self) -> u32 {
        for task in std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap() {
            let children = std::fs::read_to_string(task.unwrap().path().join("children")).unwrap_or_default();
            for child in children.split_whitespace() {
                if std::fs::read_to_string(format!("/proc/{child}/cmdline")).is_ok_and(|it| it.contains("__worker")) {
                    return child.parse().unwrap();
                }
            }
        }
        panic!("there is no worker");
    }

    /// Waits for the end, and checks that the terminal is as it was.
    fn restored(&mut self) -> u32 {
        eventually("ctxtop ends", || self.child.try_wait().unwrap().is_some());
        eventually("the screen is given back", || !self.screen().alternate_screen() && !self.screen().hide_cursor());
        assert_eq!(self.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON"));
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn a_lesson_is_stepped_through_on_a_driver_and_the_screen_survives_its_death() {
    let mut terminal = Terminal::open(&["play", "primary-basics"], 80, 24);
    terminal
        .press("", "real driver")
        .press("      ", "reset by numba")
        .press("", "(measured)")
        .press("?", "Help")
        .press("?", "r restart");
    terminal.parser.lock().unwrap().screen_mut().set_size(40.try_into().unwrap(), 140.try_into().unwrap());
    terminal.master.resize(size(140, 40)).unwrap();
    terminal.press("", "Driver calls");
    signal(terminal.first_child(), Signal::SIGKILL);
    terminal.press(" ", "the GPU worker died (signal: 9").press("r ", "1/17").press("q", "");
    assert_eq!(terminal.restored(), 0);
}

#[test]
fn the_terminal_is_restored_after_ctrl_c_and_sigterm() {
    Terminal::open(&[], 80, 24).press("", "quit").press("\x03", "").restored();
    let mut terminal = Terminal::open(&[], 80, 24);
    signal(terminal.press("", "quit").pid(), Signal::SIGTERM);
    terminal.restored();
}

#[test]
fn each_nvml_pitfall_shows_its_reason_and_hides_no_other_gpu() {
    let mut terminal = Terminal::with(&[("STANDIN_NVML_GPUS", "5")], &[], 120, 50);
    for text in [
        "3 GiB used, 616 MiB reserved",
        "37%",
        "memory unknown: not supported here",
        "fallen off the bus",
        "4190002",
        "(not visible here)",
        "no figure",
        "2 GiB used, 0 B reserved, 18 GiB free",
        "4190104",
    ] {
        terminal.press("", text);
    }
}

#[test]
fn old_drivers_give_their_memory_and_processes() {
    for (driver, memory) in [("470.256.02", "4 GiB used or reserved"), ("535.86.10", "3 GiB used, 616 MiB reserved")] {
        Terminal::with(&[("STANDIN_NVML_DRIVER", driver)], &[], 120, 50).press("", memory).press("", "4190001");
    }
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    assert!(ctxtop(&[]).err.contains("ctxtop check") && ctxtop(&["watch", "true"]).err.contains("ctxtop run"));
}

#[test]
fn watch_announces_a_finding_and_stays_open_on_the_last_state() {
    let mut terminal = Terminal::open(&["watch", "--fail-on", "broken", &built("conduct"), "reset", "1"], 140, 40);
    terminal.press("", "● ctx2").press("i\r", "New finding: broken reset-under-owner");
    terminal
        .press("\r", "if (number) cuDevicePrimaryCtxReset_v2(0)")
        .press("\r", "paused at")
        .press("q", "still running")
        .press("t\x1b[F", "killed by signal 15")
        .press("q", "");
    assert_eq!(terminal.restored(), 143);
}

#[test]
fn a_program_that_prints_into_watch_outlives_ctxtop_and_its_terminal() {
    for death in [Signal::SIGKILL, Signal::SIGHUP] {
        let scratch = Scratch::new();
        let mut terminal =
            Terminal::open(&["watch", &built("conduct"), "wait", "200000", &scratch.path("done")], 140, 40);
        signal(terminal.press("", "ready").pid(), death);
        drop(terminal);
        eventually("the program finishes", || std::path::Path::new(&scratch.path("done")).exists());
    }
}

#[test]
fn an_editor_gets_the_line_and_the_keys_and_the_screen_comes_back() {
    let scratch = Scratch::new();
    let editor = format!("sh -c 'echo editing \"$0\"; read line; echo \"$line $1\" > {}'", scratch.path("typed"));
    let mut terminal = Terminal::with(&[("VISUAL", &editor)], &["watch", &built("kinds"), "reset", "faulty"], 120, 40);
    terminal.press("", "before exit").press("", "1 broken").press("e", "editing +").press("q hello\r", "1 broken");
    let typed = std::fs::read_to_string(scratch.path("typed")).unwrap();
    assert!(typed.starts_with("q hello /") && typed.ends_with("kinds.c\n"), "{typed}");
    terminal.press("q", "").restored();
}

/// A limit on the size of files stands for a full disk.
#[test]
fn a_watched_program_can_print_more_than_its_output_file_takes() {
    let scratch = Scratch::new();
    let line = "read go; head -c 3000000 /dev/zero; echo $? > \"$0\"";
    let mut terminal = Terminal::open(&["watch", "sh", "-c", line, &scratch.path("status")], 100, 30);
    let program = terminal.press("", "Output").first_child();
    let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", terminal.pid())).unwrap();
    for child in children.split_whitespace() {
        let below = std::fs::read_to_string(format!("/proc/{child}/task/{child}/children")).unwrap();
        for pid in below.split_whitespace().chain([child]) {
            assert_eq!(finish(&mut command("prlimit", &["--fsize=4096", "--pid", pid])).code, 0);
        }
    }
    std::fs::write(format!("/proc/{program}/fd/0"), "\n").unwrap();
    eventually("it has printed", || std::fs::read(scratch.path("status")).is_ok_and(|status| !status.is_empty()));
    assert_eq!(std::fs::read_to_string(scratch.path("status")).unwrap(), "0\n");
}

#[test]
fn a_benchmark_runs_beside_a_program_in_a_process_that_is_not_the_programs() {
    let scratch = Scratch::new();
    let trace = scratch.path("trace");
    let mut terminal = Terminal::open(&["watch", "--trace", &trace, &built("conduct"), "wait"], 120, 40);
    terminal.press("", "● primary#1").press("b", "Start a benchmark?").press("y", "calls/s");
    let worker = terminal.worker();
    terminal.press("b", "The benchmark has stopped");
    eventually("the worker ends", || !std::path::Path::new(&format!("/proc/{worker}")).exists());
    signal(terminal.press("by", "calls/s").worker(), Signal::SIGKILL);
    terminal.press("", "stopped: the GPU worker died").press("bby", "b stops it").press("", "calls/s");
    terminal.press("i\r", "stopped: the program has ended").quit();
    assert_eq!(report_of(&trace)["processes"].as_array().unwrap().len(), 1);
}

#[test]
fn a_benchmark_runs_on_no_gpu_but_the_programs_own() {
    let scratch = Scratch::new();
    let code = "int main() { void *it; cuInit(0); cuCtxCreate_v2(&it, 0, 1); getchar(); }";
    let watch = ["watch", "env", "STANDIN_DEVICES=2", &scratch.program("second", code, &[])];
    let mut terminal = Terminal::with(&[("STANDIN_DEVICES", "1")], &watch, 160, 40);
    terminal.press("", "● ctx1").press("by", "Nothing was measured: ctxtop cannot see the program's GPU");
    terminal.press("", "CUDA_VISIBLE_DEVICES=GPU-a1a1").press("i\r", "exited with 0").quit();
}
