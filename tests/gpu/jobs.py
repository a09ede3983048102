"""On a real GPU: the libraries of real frameworks, and the guilty test of a real suite.

usage: jobs.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.
"""

import subprocess
import sys

from watching import CTXTOP, ENVIRONMENT, WORKLOADS, check_together, recording, report_of, watch


def libraries(way):
    options = ["--libraries"] if way == "followed" else []
    done, report = watch(WORKLOADS / "innocent" / "four_frameworks.py", options=options)
    process = next(process for process in report["processes"] if process["watched"])
    listed = {each["name"]: each["version"] for each in process["libraries"]}
    is_listed = listed["libcuda"] and listed["libcudart"] and {"torch", "jaxlib"} <= process["packages"].keys()
    summaries = [finding["summary"] for finding in report["findings"]]
    return done.returncode == 0 and is_listed and not summaries, f"{len(listed)} libraries, {summaries}"


def suite(workers):
    pytest = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"-n{workers}", WORKLOADS / "suite"]
    command = [CTXTOP, "run", *recording(f"suite{workers}"), "--", *pytest]
    subprocess.run(command, capture_output=True, env=ENVIRONMENT, timeout=120, check=False)
    tests = [each["cause"]["test"] for each in report_of(f"suite{workers}")["findings"] if each["level"] != "note"]
    return len(tests) == 1 and tests[0].endswith("::test_export[onnx]"), tests


sys.exit(not check_together([(libraries, "listed"), (libraries, "followed"), (suite, "0"), (suite, "2")]))
