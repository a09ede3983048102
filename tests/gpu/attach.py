"""On a real GPU: attaches to running frameworks, many times, and checks what is seen and that they are unharmed.

usage: attach.py CTXTOP FOLDER   Traces are left in FOLDER.
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CTXTOP, FOLDER = sys.argv[1:]
# The workload, and then the driver's own refcount, counted by releasing.
FRAMEWORKS = f"""
import ctypes, os, runpy
runpy.run_path({str(Path(__file__).resolve().parent / "workloads/innocent/four_frameworks.py")!r})
cu = ctypes.CDLL("libcuda.so.1")
"""
COUNT = "print(sum(1 for _ in iter(lambda: cu.cuDevicePrimaryCtxRelease_v2(0), 201)), flush=True); os._exit(0)"
RESET = """import cupy
from numba import cuda
x = cupy.ones(9)
cuda.current_context()
print(x.get().sum(), flush=True)
input()
cuda.close()
x.get()
"""


def start(*arguments):
    process = subprocess.Popen(
        [sys.executable, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    process.stdout.readline()
    return process


def attach(process, seconds, *options):
    command = [CTXTOP, "attach", str(process.pid), "--for", str(seconds), "--format", "json", *options]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    pauses = [float(found) for warning in report["warnings"] for found in re.findall(r"([\d.]+) ms", warning)]
    return report, pauses


def faults(report):
    return [finding for finding in report["findings"] if finding["level"] != "note"]


def true_state():
    process = start("-c", FRAMEWORKS + COUNT, "60")
    report, pauses = attach(process, 3, "--trace", f"{FOLDER}/attach.trace")
    seen = report["processes"][0]
    stacks = [thread["stack"] for thread in seen["threads"] if thread["stack"]]
    counted = int(process.communicate()[0])
    print(f"attach: refcount {seen['primaries'][0]['refcount']}, counted {counted}, stacks {stacks}, pause {pauses} ms")
    assert seen["primaries"][0]["refcount"] == counted and len(stacks) >= 2 and not faults(report) and max(pauses) <= 50


def many_times():
    process, pauses = start("-c", FRAMEWORKS, "60"), []
    for turn in range(25):
        report, paused = attach(process, 0.2)
        assert report["processes"][0]["watched"] and not faults(report), faults(report)
        pauses += paused
        # Long enough for the agent to go to sleep, so that the next attach has to enter again.
        time.sleep(2.5 if turn % 5 == 0 else 0)
    print(f"25 attaches, {len(pauses)} of them by ptrace, longest pause {max(pauses)} ms, exit {process.wait()}")
    assert process.returncode == 0


def reset_after_attach():
    script = Path(FOLDER, "reset.py")
    script.write_text(RESET)
    process = start(str(script))
    attach(process, 0)
    with ThreadPoolExecutor(1) as viewer:
        seen = viewer.submit(attach, process, 30, "--trace", f"{FOLDER}/attach_reset.trace")
        time.sleep(1)
        process.communicate("\n")
    found = [(finding["kind"], finding["cause"]["line"]) for finding in faults(seen.result()[0])]
    print("reset after the attach:", found)
    assert found == [("reset-under-owner", 7)]


Path(FOLDER).mkdir(parents=True, exist_ok=True)
with ThreadPoolExecutor(6) as pool:
    for check in [pool.submit(check) for check in [true_state, reset_after_attach, *[many_times] * 4]]:
        check.result()
