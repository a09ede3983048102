"""On a real GPU: races between streams and stale tensors are found, their fixes work, and healthy programs pass.

usage: races.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.

A faulty workload marks a race's two accesses with `first` and `second`, or the line to blame with `culprit: KIND`.
Where several lines have one mark, any of them will do. With the argument `fixed`, it is healthy.
"""

import re
import sys

from watching import WORKLOADS, check_together, watch


# The limits that `docs/races.md` states: a host's read is not seen, and a graph's read of a freed block is only a note.
UNSEEN = "reported_download_read_early"
ONLY_NOTED = "reported_weights_reloaded_under_graph"


def marked(source, mark):
    lines = enumerate(source.read_text().splitlines(), 1)
    return {(str(source), line) for line, text in lines if re.search(rf"# {mark}\b", text)}


def site(call):
    return (call.get("file"), call.get("line")) if call else (None, None)


def describe(finding):
    lines = [site(call)[1] for call in finding.get("accesses") or [finding["cause"]]]
    return f"{finding['kind']} ({finding['level']}) at {lines}: {finding['summary']}"


def run(source, *arguments):
    """Whether it exits with 0, its findings above a note, and what to print if it ends as it should or not."""
    done, report = watch(source, *arguments, options=["--races"])
    found = [each for each in report["findings"] if each["level"] != "note"]
    result = done.stdout.strip().rpartition("\n")[2]
    trouble = [f"exit {done.returncode}", result, *map(describe, found)]
    if done.returncode:
        trouble.append(repr(done.stderr[-300:]))
    return done.returncode == 0, found, result, "; ".join(trouble)


def is_on_marks(finding, source):
    if culprits := marked(source, "culprit"):
        return site(finding["cause"]) in culprits
    first, second = finding["accesses"]
    return site(first) in marked(source, "first") and site(second) in marked(source, "second")


def faulty(source):
    _, found, result, trouble = run(source)
    culprit = re.search(r"# culprit: (\S+)", source.read_text())
    kind = culprit[1] if culprit else "stream-race"
    if any((each["kind"], each["level"]) == (kind, "hazard") and is_on_marks(each, source) for each in found):
        return True, f"{' '.join(each['kind'] for each in found)}; {result}"
    return False, trouble


def noted(source):
    findings = watch(source, options=["--races"])[1]["findings"]
    return any(each["kind"] == "stale-tensor" and is_on_marks(each, source) for each in findings), "a note"


def healthy(source, *arguments):
    exits_well, found, result, trouble = run(source, *arguments)
    return (True, result) if exits_well and not found else (False, trouble)


def fixed(source):
    return healthy(source, "fixed")


jobs = []
for source in sorted(WORKLOADS.glob("races/*.py")):
    judges = [healthy] if source.stem.startswith(("healthy_", "order_")) else [faulty, fixed]
    judges = {UNSEEN: [fixed], ONLY_NOTED: [noted, fixed]}.get(source.stem, judges)
    jobs += [(judge, source) for judge in judges]
sys.exit(not check_together(jobs))
