"""What the scripts that check verdicts share. Each takes: CTXTOP FOLDER [NAME...], and leaves traces in FOLDER."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
CTXTOP, FOLDER, NAMES = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
ENVIRONMENT = {**os.environ, "PYTHONPATH": f"{WORKLOADS}:{WORKLOADS / 'site-packages'}"}


def one_gpu_lessons():
    names = [line.split()[0] for line in subprocess.check_output([CTXTOP, "lessons"], text=True).splitlines()]
    return [name for name in names if name not in ("wrong-device", "stray-context", "sticky-error")]


def command_for(source):
    """A `.cu` file gives nvcc's flags after `Build:`."""
    if source.suffix == ".py":
        return [sys.executable, str(source)]
    flags = re.search(r"Build: (.*)", source.read_text())[1].split()
    built = FOLDER / (f"lib{source.stem}.so" if "-shared" in flags else source.stem)
    subprocess.run(["nvcc", str(source), *flags, "-o", str(built)], check=True)
    return [sys.executable, str(WORKLOADS / "plugin_host.py"), str(built)] if "-shared" in flags else [str(built)]


def recording(name):
    return ["--trace", f"{FOLDER / name}.trace", "--report", f"{FOLDER / name}.json", "--format", "json"]


def report_of(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def watch(source, *arguments, options=()):
    name = re.sub(r"[^\w-]", "_", "-".join([source.stem, *arguments, *options]))
    command = [CTXTOP, "run", *options, *recording(name), "--", *command_for(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, timeout=120, check=False)
    return done, report_of(name)


def own_lines(call):
    """The text of the first three lines of the user's own code."""
    return [frame.get("source") or "" for frame in (call or {}).get("frames", []) if frame["user"]][:3]


def marked_verdict(source, notes=()):
    """A faulty program marks the line to blame with `culprit: KIND`. Of notes, only the kinds in `notes` count.

    Where a framework's own thread is to blame, it marks the line that was broken with `made: KIND`.
    """
    done, report = watch(source)
    found = [each for each in report["findings"] if each["level"] != "note" or each["kind"] in notes]
    marks = set(re.findall(r"(?:#|//) (culprit|made): (\S+)", source.read_text()))
    told = f"exit {done.returncode}; " + " ".join(f"{each['kind']}: {each['summary']}" for each in found)
    trouble = "" if found else done.stderr[-300:]
    if not marks:
        return not found and done.returncode == 0, told + trouble
    (role, kind), *_ = marks
    lines = [own_lines(each["cause" if role == "culprit" else role]) for each in found]
    return [each["kind"] for each in found] == [kind] and f" {role}: " in " ".join(lines[0]), told + trouble


def check(job):
    judge, subject = job
    name = getattr(subject, "stem", subject)
    if NAMES and name not in NAMES:
        return True
    try:
        held, told = judge(subject)
    except (KeyError, IndexError, TypeError, ValueError, OSError, subprocess.SubprocessError) as error:
        held, told = False, repr(error)
    print(f"{'ok' if held else 'FAIL'} {judge.__name__} {name}: {told}\n", end="", flush=True)
    return held


def check_together(jobs):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(14) as pool:
        return all(list(pool.map(check, jobs)))
