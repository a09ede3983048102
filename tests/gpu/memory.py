"""On a real GPU, with nothing else on it: the ledger against the frameworks and NVML, and the memory findings.

usage: memory.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.

A faulty workload marks the line to blame with `culprit: KIND OWNER`, or if there is none has `victim: KIND`.
"""

import re
import sys

from watching import WORKLOADS, check, check_together, watch

MIB = 1 << 20


def verdict(source):
    done, report = watch(source)
    found = [each for each in report["findings"] if each["level"] != "note" or each["kind"] == "memory-growth"]
    told = f"exit {done.returncode}; " + " ".join(each["summary"] for each in found)
    for line, text in enumerate(source.read_text().splitlines(), 1):
        if mark := re.search(r"# (culprit|victim): (\S+) ?(\S*)", text):
            cause = found[0]["cause"] if found else None
            blamed = cause and (cause["owner"], cause["line"])
            wanted = (mark[3], line) if mark[1] == "culprit" else None
            return [each["kind"] for each in found] == [mark[2]] and blamed == wanted, f"{told} Blamed {blamed}."
    return not found and done.returncode == 0 and "False" not in done.stdout, told + done.stderr[-300:]


def reserves(allocator):
    done, report = watch(WORKLOADS / "memory/reserves.py", allocator)
    owner, own = done.stdout.split()
    counted = report["processes"][0]["bytes"][owner]
    is_close = int(own) >= 4096 * MIB and abs(counted / int(own) - 1) <= 0.02
    return is_close, f"{counted / MIB:.1f} of {int(own) / MIB:.1f} MiB"


def remainder(source):
    done, report = watch(source)
    device = report["processes"][0]["memory"]["devices"][0]
    told = " ".join(f"{name} {size / MIB:.0f}" for name, size in device.items() if isinstance(size, int) and size)
    is_small = device["remainder"] is not None and device["remainder"] < max(device["nvml"] / 20, 64 * MIB)
    return done.returncode == 0 and is_small, told + done.stderr[-300:]


together = [(reserves, allocator) for allocator in ["native", "expandable", "async", "cupy", "jax"]]
for name in ["innocent/four_frameworks", "innocent/torch_training", "memory/drivers_own"]:
    together.append((remainder, WORKLOADS / f"{name}.py"))
for name in ["keeps_every_result", "warms_up", "stream_per_request"]:
    together.append((verdict, WORKLOADS / f"memory/{name}.py"))
results = [check_together(together)]
results += [check((verdict, source)) for source in sorted(WORKLOADS.glob("memory/oom_*.py"))]
sys.exit(not all(results))
