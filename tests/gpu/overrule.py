"""On a real GPU: each broken program works under the `--overrule` that its finding prints, and no healthy one changes.

usage: overrule.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.
"""

import re
import sys

from watching import WORKLOADS, check_together, watch

# What each program prints once it works. All must also exit with 0, and leave no traceback.
RIGHT_OUTPUT = {
    "reset_by_neighbour": r"cupy: expected 18, got 18.0\ntorch: expected 9, got 9.0",
    "destroyed_under_cupy": r"after: 14400.0",
    "module_unload_at_exit": r"done",
    "engine_outlives_context": r"the engine ran: True",
    "over_release": r"",
    "flags_changed": r"before: flags (\d) sum 9.0\nafter: flags \1 sum 9.0",
    "worker_without_context": r"",
    "torch_unstacks": r"still mine",
    "push_without_pop": r"sum: 1048576.0",
    "capture_hit_by_prefetch_thread": r"^captured",
    "race_view_read_early": r"expected 6, got 6.0",
}


def cured(source):
    options = ["--races"] if source.stem.startswith("race_") else []
    argument = watch(source, options=options)[1]["findings"][0]["overrule"]
    done, report = watch(source, options=[*options, "--overrule", argument])
    left = [each["kind"] for each in report["findings"] if each["level"] == "broken" or each["kind"] == "stream-race"]
    is_right = re.search(RIGHT_OUTPUT[source.stem], done.stdout) and "Traceback" not in done.stderr
    times = [each["times"] for each in report["overruled"]]
    told = f"'{argument}' {times}; exit {done.returncode}; {left}; {done.stdout[-60:]!r} {done.stderr[-200:]!r}"
    return bool(is_right and done.returncode == 0 and times and not left), told


def untouched(source):
    options = ["--races"] if source.stem.startswith(("order_", "healthy_")) else []
    done, report = watch(source, options=[*options, "--overrule", "*"])
    overruled = [(each["kind"], each["call"]["call"], each["call"]["owner"]) for each in report["overruled"]]
    return done.returncode == 0 and not overruled, f"exit {done.returncode}; {overruled}; {done.stdout[-50:]!r}"


jobs = [(cured, next(WORKLOADS.glob(f"*/{name}.py"))) for name in RIGHT_OUTPUT]
healthy = [*WORKLOADS.glob("innocent/*.py"), *WORKLOADS.glob("races/order_*.py"), *WORKLOADS.glob("races/healthy_*.py")]
# Those that fill the GPU cannot run beside others.
jobs += [(untouched, source) for source in sorted(healthy) if not source.stem.startswith("oom_")]
sys.exit(not check_together(jobs))
