"""On a real GPU: hangs, seen by a kill and by an attach, and the findings about waits.

usage: waits.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.
"""

import os
import signal
import subprocess
import sys
import time

from watching import CTXTOP, ENVIRONMENT, WORKLOADS, check_together, marked_verdict, own_lines, recording, report_of

PROGRAMS = WORKLOADS / "waits"
COMMANDS = {
    "hangs": [sys.executable, PROGRAMS / "hangs.py", "8"],
    "lock": [sys.executable, PROGRAMS / "lock.py"],
    "ranks": [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", PROGRAMS / "ranks.py"],
}
THREADS = {"hangs": ["MainThread", "checkpointer", "metrics"], "lock": ["MainThread", "tidy"], "ranks": ["MainThread"]}


def start(command):
    """The process, and the pid that it prints once it hangs."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=ENVIRONMENT)
    return process, int(process.stdout.readline())


def is_marked(call, mark):
    return any(f"# {mark}" in line for line in own_lines(call))


def judge(name, report, knows_work):
    threads = [thread for process in report["processes"] for thread in process["threads"] if thread["waiting"]]
    waits = [thread["waiting"] for thread in threads]
    held = sorted(thread["python_name"] for thread in threads) == THREADS[name]
    held &= all(is_marked(wait, "waits") for wait in waits)
    held &= not knows_work or all(any(is_marked(work, "blocks") for work in wait["behind"]) for wait in waits)
    if name == "ranks":
        held &= [group["ranks"] for group in report["ranks"]] == [[1], [0]]
        held &= report["ranks"][1]["summary"].startswith("not in CUDA")
    told = [(wait["call"], wait["line"], [work["line"] for work in wait["behind"]]) for wait in waits]
    return held, f"{told} {[group['summary'] for group in report['ranks']]}"


def killed(name):
    process, pid = start([CTXTOP, "run", *recording(f"{name}_killed"), "--", *COMMANDS[name]])
    time.sleep(1)
    os.kill(pid, signal.SIGTERM)
    process.wait(60)
    return judge(name, report_of(f"{name}_killed"), knows_work=True)


def attached(name):
    # Two launchers at once need a port each.
    port = ["--master-port=29611"] if name == "ranks" else []
    process, pid = start([*COMMANDS[name][:-1], *port, COMMANDS[name][-1]])
    time.sleep(0.3)
    began = time.time()
    subprocess.run([CTXTOP, "attach", str(pid), "--for", "1", *recording(f"{name}_attached")], timeout=60, check=True)
    took, (held, told) = time.time() - began, judge(name, report_of(f"{name}_attached"), knows_work=False)
    return held and process.wait(60) == 0, f"{told} in {took:.1f} s, exit {process.wait(60)}"


def verdict(source):
    return marked_verdict(source, notes=["stalled-by-neighbour", "contexts-take-turns"])


jobs = [(way, name) for name in COMMANDS for way in (killed, attached)]
jobs += [(verdict, source) for source in sorted(PROGRAMS.iterdir()) if source.stem not in COMMANDS]
sys.exit(not check_together(jobs))
