"""On a real GPU, with nothing else on it: the ledger against the frameworks and NVML, and the memory findings.

usage: memory.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.

A faulty workload marks the line to blame with `culprit: KIND OWNER [VERDICT]`, or if there is none has `victim: KIND`.
It gives ctxtop's options after `Run with:`.
"""

import re
import sys

from watching import WORKLOADS, check, check_together, watch

MIB = 1 << 20


def verdict(source):
    options = re.search(r"Run with: (.*)", source.read_text())
    done, report = watch(source, options=options[1].split() if options else ())
    found = [each for each in report["findings"] if each["level"] != "note" or each["kind"] == "memory-growth"]
    told = f"exit {done.returncode}; " + " ".join(each["summary"] for each in found)
    for line, text in enumerate(source.read_text().splitlines(), 1):
        if mark := re.search(r"# (culprit|victim): (\S+) ?(\S*) ?(\S*)", text):
            cause = found[0]["cause"] if found else None
            blamed = cause and (cause["owner"], cause["line"])
            wanted = (mark[3], line) if mark[1] == "culprit" else None
            is_right = [each["kind"] for each in found] == [mark[2]] and blamed == wanted
            return is_right and mark[4] in ("", found[0].get("verdict")), f"{told} Blamed {blamed}."
    return not found and done.returncode == 0 and "False" not in done.stdout, told + done.stderr[-300:]


def reserves(allocator):
    options = ["--tensors"] if allocator in ("cupy", "jax") else []
    done, report = watch(WORKLOADS / "memory/reserves.py", allocator, options=options)
    owner, reserved, used = done.stdout.split()
    process = report["processes"][0]
    pool = next(pool for pool in process["memory"]["pools"] if pool["owner"] == owner)
    pairs = [(process["bytes"][owner], int(reserved)), (pool["reserved"], int(reserved)), (pool["used"], int(used))]
    is_close = int(reserved) >= 4096 * MIB and all(abs(ours / own - 1) <= 0.02 for ours, own in pairs)
    return is_close, ", ".join(f"{ours / MIB:.1f} of {own / MIB:.1f} MiB" for ours, own in pairs)


def lines_at_peak(source):
    done, report = watch(source, options=["--tensors"])
    tensors = report["processes"][0]["memory"]["peak"]["tensors"]
    share = sum(line["bytes"] for line in tensors if line["file"] == str(source)) / int(done.stdout)
    return 0.95 <= share <= 1.02, f"{share:.1%} of {int(done.stdout) / MIB:.0f} MiB have a line of the program's"


def remainder(source):
    done, report = watch(source)
    device = report["processes"][0]["memory"]["devices"][0]
    told = " ".join(f"{name} {size / MIB:.0f}" for name, size in device.items() if isinstance(size, int) and size)
    is_small = device["remainder"] is not None and device["remainder"] < max(device["nvml"] / 20, 64 * MIB)
    return done.returncode == 0 and is_small, told + done.stderr[-300:]


together = [(reserves, allocator) for allocator in ["native", "expandable", "async", "cupy", "jax"]]
for name in ["innocent/four_frameworks", "innocent/torch_training", "memory/drivers_own"]:
    together.append((remainder, WORKLOADS / f"{name}.py"))
together.insert(0, (lines_at_peak, WORKLOADS / "memory/compiled_training.py"))
for source in sorted(WORKLOADS.glob("memory/*.py")):
    if not source.stem.startswith(("oom_", "reserves", "drivers_own", "compiled_training")):
        together.append((verdict, source))
results = [check_together(together)]
results += [check((verdict, source)) for source in sorted(WORKLOADS.glob("memory/oom_*.py"))]
sys.exit(not all(results))
