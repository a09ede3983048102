//! A program behaves under `ctxtop run` as it does bare, and its files are safe.

use crate::support::*;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::os::unix::process::{CommandExt, ExitStatusExt};

const QUIETLY: [&str; 5] = [CTXTOP, "run", "--report", "/dev/null", "--"];

/// `starter` is a command that runs the rest of its arguments.
fn assert_like_bare(starter: &[&str], program: &[&str]) -> String {
    let run = |words: Vec<&str>| finish(&mut command(words[0], &words[1..]));
    let bare = run([starter, program].concat());
    let watched = run([starter, &QUIETLY, program].concat());
    assert_eq!((bare.code, &bare.out), (watched.code, &watched.out), "{starter:?} {program:?}");
    bare.out
}

/// ctxtop in a process group of its own, on a shell that has printed "ready", and that shell's pid.
fn job(script: &str) -> (Running, u32) {
    // It starts no child, since a shell cannot stop while it waits for a stopped one to call exec.
    let script = format!("{script}; echo ready; while :; do read line; done");
    let run = Running::start(command(CTXTOP, &[&QUIETLY[1..], &["sh", "-c", &script]].concat()).process_group(0));
    let read = |entry: &str| std::fs::read_to_string(format!("/proc/{}/{entry}", run.pid())).unwrap();
    eventually("ctxtop passes signals on", || !read("status").contains("Threads:\t1\n"));
    let shell = read(&format!("task/{}/children", run.pid())).split(' ').next().unwrap().parse().unwrap();
    (run, shell)
}

fn signal_group(run: &Running, signal: Signal) {
    killpg(Pid::from_raw(run.child.id() as i32), signal).unwrap();
}

#[test]
fn the_agent_survives_cancels_handlers_full_heaps_and_bad_pointers() {
    for case in ["cancel", "handler", "heap", "pointer"] {
        assert!(
            assert_like_bare(&["timeout", "-sKILL", "60"], &[&built("hostile"), case]).ends_with("done\n"),
            "{case}"
        );
    }
}

#[test]
fn a_program_inherits_what_ctxtop_did() {
    let signals = ["grep", "-E", "SigIgn|SigBlk", "/proc/self/status"];
    for option in ["--default-signal", "--ignore-signal=PIPE,HUP,CHLD", "--block-signal=USR1"] {
        assert_like_bare(&["env", option], &signals);
    }
    assert_like_bare(&["env", "--ignore-signal=CHLD"], &["sh", "-c", "exit 7"]);
    let closed =
        assert_like_bare(&["sh", "-c", "exec \"$@\" <&-", "sh"], &["sh", "-c", "[ -e /dev/stdin ] || echo closed"]);
    assert_eq!(closed, "closed\n");
}

#[test]
fn a_script_needs_no_first_line() {
    let scratch = Scratch::new();
    let script = scratch.path("plain");
    finish(&mut command("sh", &["-c", "echo 'echo ran' > \"$0\"; chmod +x \"$0\"", &script]));
    assert_eq!(assert_like_bare(&["env"], &[&script]), "ran\n");
}

#[test]
fn ctrl_c_kills_ctxtop_when_it_has_killed_the_program() {
    let status = |script| {
        command("env", &[&["--default-signal"][..], &QUIETLY, &["sh", "-c", script]].concat()).status().unwrap()
    };
    assert_eq!(status("kill -INT $$").signal(), Some(Signal::SIGINT as i32));
    assert_eq!([status("exit 130").code(), status("kill -TERM $$").code()], [Some(130), Some(143)]);
}

#[test]
fn any_signal_reaches_the_program_once() {
    let (mut run, _) = job("trap 'echo ready' ALRM XCPU 40; trap 'echo group; echo ready' USR1; trap 'exit 0' USR2");
    signal_group(&run, Signal::SIGUSR1);
    run.await_ready();
    for name in ["ALRM", "XCPU", "40"] {
        finish(&mut command("sh", &["-c", &format!("kill -{name} {}", run.pid())]));
        assert_eq!(run.next_line(), "ready", "{name}");
    }
    signal(run.child.id(), Signal::SIGUSR2);
    let done = run.finish();
    assert_eq!((done.code, done.out.as_str()), (0, ""));
}

#[test]
fn ctxtop_stops_and_continues_with_the_program() {
    let (run, shell) = job("trap 'exit 0' USR2");
    for continued in [shell, run.child.id()] {
        signal(shell, Signal::SIGSTOP);
        eventually("ctxtop stops", || state(run.child.id()) == 'T');
        signal(continued, Signal::SIGCONT);
        eventually("both run", || state(run.child.id()) != 'T' && state(shell) != 'T');
    }
    signal_group(&run, Signal::SIGTSTP);
    eventually("both stop", || state(run.child.id()) == 'T' && state(shell) == 'T');
    signal_group(&run, Signal::SIGCONT);
    signal(run.child.id(), Signal::SIGUSR2);
    assert_eq!(run.finish().code, 0);
}

#[test]
fn ctxtop_runs_on_with_a_program_that_ignores_ctrl_z() {
    let (run, _) = job("trap '' TSTP; trap 'exit 0' USR2");
    signal_group(&run, Signal::SIGTSTP);
    signal(run.child.id(), Signal::SIGUSR2);
    assert_eq!(run.finish().code, 0);
}

#[test]
fn a_file_that_the_command_names_is_not_overwritten() {
    let scratch = Scratch::new();
    let source = scratch.write("train.py", "print(1)\n");
    std::os::unix::fs::symlink(&source, scratch.path("link")).unwrap();
    let commands: [&[&str]; 5] = [
        &["cat", "train.py"],
        &["cat", "./link"],
        &["true", "--config=train.py"],
        &["true", "-m", "train"],
        &["sh", "-c", "cat <train.py"],
    ];
    for option in ["--report", "--trace"] {
        for words in commands {
            let done = finish(
                command(CTXTOP, &[&["run", option, &source, "--"], words].concat()).current_dir(scratch.path("")),
            );
            assert!(done.code == 125 && done.err.contains("would be overwritten"), "{words:?}");
        }
    }
    assert_eq!(std::fs::read_to_string(source).unwrap(), "print(1)\n");
}

#[test]
fn a_file_in_shared_memory_is_replaced_and_redirected_output_is_kept() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let file = folder.path().join("t").to_str().unwrap().to_owned();
    for health in ["healthy", "faulty"] {
        ctxtop(&["run", "--trace", &file, &built("kinds"), "reset", health]);
    }
    assert_eq!(ctxtop(&["report", "--fail-on", "broken", &file]).code, 3);
    finish(&mut command("sh", &["-c", "\"$0\" run --report /dev/stdout echo first > \"$1\"", CTXTOP, &file]));
    assert!(std::fs::read_to_string(file).unwrap().starts_with("first\nctxtop "));
}

#[test]
fn a_preloaded_library_keeps_the_imports_that_are_not_yet_bound() {
    let scratch = Scratch::new();
    let shim = scratch.library("libshim.so", "const char *cudaGetErrorString(int code) { return \"shim\"; }", &[]);
    let code = "int main() { void *p; puts(cudaGetErrorString(cudaMalloc(&p, 1ull << 50))); }";
    let program = scratch.program("app", code, &["-Wl,-z,lazy"]);
    assert_eq!(assert_like_bare(&["env"], &["env", &format!("LD_PRELOAD={shim}"), &program]), "shim\n");
}

#[test]
fn a_coroutine_whose_stack_has_shrunk_is_not_read_past_its_end() {
    let code = "static ucontext_t home, coroutine; static size_t length; static void *kernel;
        static void work(void) { void *p; cuMemAlloc_v2(&p, 8); launch(kernel); cuCtxSynchronize(); }
        static void body(void) { volatile char row[length]; row[0] = 1; work(); }
        int main() {
          UP; kernel = load(\"nop\");
          for (size_t size = 3 << 16; size; size -= 1 << 16) {
            static char *area;
            area = mmap(area, 4 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (area ? MAP_FIXED : 0), -1, 0);
            mprotect(area, size, PROT_READ | PROT_WRITE);
            length = size - (1 << 16) + 64;
            getcontext(&coroutine); coroutine.uc_stack = (stack_t){area, 0, size}; coroutine.uc_link = &home;
            makecontext(&coroutine, body, 0); swapcontext(&home, &coroutine);
          }
          puts(\"done\");
        }";
    assert_eq!(assert_like_bare(&["env"], &[&Scratch::new().program("app", code, &[])]), "done\n");
}

#[test]
fn following_libraries_stops_no_program_for_its_thread_local_storage() {
    let scratch = Scratch::new();
    let script = scratch.write("script", "#!/bin/sh\necho \"$0\" \"$1\" \"$KEPT\"");
    finish(&mut command("chmod", &["+x", &script]));
    for bytes in [2632, 300_000] {
        let code = format!(
            "__attribute__((tls_model(\"initial-exec\"))) __thread char x[{bytes}]; char *f(void) {{ return x; }}"
        );
        let preload = format!("LD_PRELOAD={}", scratch.library("liballocator.so", &code, &[]));
        let tunable = "GLIBC_TUNABLES=glibc.malloc.check=0";
        let done =
            ctxtop(&["run", "--libraries", "--report", "/dev/null", "env", &preload, tunable, "KEPT=b", &script, "a"]);
        assert_eq!((done.out, done.err), (format!("{script} a b\n"), String::new()));
    }
}

#[test]
fn a_program_that_can_hide_the_auditor_does_not_pass_it_on() {
    let scratch = Scratch::new();
    let code =
        "int main(int count) { printf(\"[%s]\", getenv(\"LD_AUDIT\")); return count > 9 && mount(0, 0, 0, 0, 0); }";
    assert_eq!(ctxtop(&["run", "--libraries", &scratch.program("sandbox", code, &[])]).out, "[]");
    assert!(ctxtop(&["run", "--libraries", "printenv", "LD_AUDIT"]).out.contains("auditor.so"));
}
