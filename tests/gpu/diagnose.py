"""On a real GPU: runs each workload bare and under `ctxtop run`, and checks the output and the findings.

usage: diagnose.py CTXTOP FOLDER [NAME...]   Traces and reports are left in FOLDER.

A faulty workload marks the line to blame with `culprit: KIND`. A `.cu` file gives nvcc's flags after `Build:`.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(WORKLOADS)}


def command_for(source, folder):
    if source.suffix == ".py":
        return [sys.executable, str(source)]
    flags = re.search(r"Build: (.*)", source.read_text())[1].split()
    built = folder / (f"lib{source.stem}.so" if "-shared" in flags else source.stem)
    subprocess.run(["nvcc", str(source), *flags, "-o", str(built)], check=True)
    return [sys.executable, str(WORKLOADS / "plugin_host.py"), str(built)] if "-shared" in flags else [str(built)]


def outcome(command):
    """The status as a shell gives it, and the output without timings, addresses and undefined values."""
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, timeout=200, check=False)
    varying = r"\d+ ns|0x[0-9a-f]+|expected \d+, got .*|\d\d:\d\d:\d\d\S*|pid=\d+|\b\d{3,7}(?= \w+\.cc)"
    lines = [sorted(re.sub(varying, "", text).splitlines()) for text in (done.stdout, done.stderr)]
    return 128 - done.returncode if done.returncode < 0 else done.returncode, lines


def misjudged(source, report):
    if not any(process["watched"] for process in report["processes"]):
        return "nothing was watched"
    findings = [finding for finding in report["findings"] if finding["level"] != "note"]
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


def check(ctxtop, folder, source):
    command = command_for(source, folder)
    trace, report = (folder / f"{source.stem}.{ending}" for ending in ("trace", "json"))
    bare = outcome(command)
    watched = outcome([ctxtop, "run", "--trace", trace, "--report", report, "--format", "json", "--", *command])
    problems = [
        f"bare {bare}, watched {watched}"[:1500] if bare != watched else None,
        misjudged(source, json.loads(report.read_text())),
    ]
    print(
        f"{'FAIL' if any(problems) else 'ok'} {source.name} (exit {bare[0]}) {'; '.join(filter(None, problems))}\n",
        end="",
        flush=True,
    )
    return not any(problems)


def main():
    ctxtop, folder, *names = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    sources = sorted([*WORKLOADS.glob("faulty/*.[pc][yu]"), *WORKLOADS.glob("innocent/*.[pc][yu]")])
    sources = [source for source in sources if not names or source.stem in names]
    with ThreadPoolExecutor(12) as pool:
        passed = list(pool.map(lambda source: check(ctxtop, Path(folder).resolve(), source), sources))
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
