"""On a real GPU: runs each workload bare and under `ctxtop run`, and checks the output and the findings.

usage: diagnose.py CTXTOP FOLDER [NAME...]   Traces and reports are left in FOLDER.

A faulty workload marks the line to blame with `culprit: KIND`.
"""

import re
import subprocess
import sys
from pathlib import Path

from watching import CTXTOP, ENVIRONMENT, WORKLOADS, check_together, command_for, recording, report_of


def outcome(command):
    """The status as a shell gives it, and the output without timings, addresses and undefined values."""
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, timeout=200, check=False)
    varying = r"\d+ ns|0x[0-9a-f]+|expected \d+, got .*|\d\d:\d\d:\d\d\S*|pid=\d+|\b\d{3,7}(?= \w+\.cc)"
    lines = [sorted(re.sub(varying, "", text).splitlines()) for text in (done.stdout, done.stderr)]
    return 128 - done.returncode if done.returncode < 0 else done.returncode, lines


def misjudged(source, report):
    if not any(process["watched"] for process in report["processes"]):
        return "nothing was watched"
    findings = [finding for finding in report["findings"] if finding["level"] != "note" or "seconds" in finding]
    marks = {
        at: mark[1]
        for at, line in enumerate(source.read_text().splitlines(), 1)
        if (mark := re.search(r"culprit: (\S+)", line))
    }
    kinds = [finding["kind"] for finding in findings]
    if kinds != sorted(set(marks.values())):
        return f"expected {set(marks.values()) or 'nothing'}, found {kinds}"
    frames = [frame for finding in findings for frame in (finding["cause"] or {}).get("frames", []) if frame["user"]]
    lines = [(Path(frame["file"]).name, frame["line"]) for frame in frames[:3]]
    return None if not marks or any((source.name, at) in lines for at in marks) else f"blamed {lines}"


def unharmed(source):
    command = command_for(source)
    bare, watched = outcome(command), outcome([CTXTOP, "run", *recording(source.stem), "--", *command])
    harm = f"bare {bare}, watched {watched}"[:1500] if bare != watched else None
    problem = harm or misjudged(source, report_of(source.stem))
    return not problem, problem or f"exit {bare[0]}"


sources = sorted([*WORKLOADS.glob("faulty/*.[pc][yu]"), *WORKLOADS.glob("innocent/*.[pc][yu]")])
sys.exit(not check_together([(unharmed, source) for source in sources]))
