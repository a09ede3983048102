"""On a real GPU: the Python lines that lessons show, run on the libraries that they are written for.

usage: python_lines.py CTXTOP FOLDER [NAME...]   A lesson's fixed run becomes a program, in which nothing may fail.
"""

import re
import subprocess
import sys

from watching import CTXTOP, ENVIRONMENT, FOLDER, check_together, one_gpu_lessons

CUPY = """import cupy
source = 'extern "C" __global__ void nop() {}'
"""
BINDINGS = """from cuda.bindings import driver, runtime
from driver import PTX as ptx
class Checked:
    def __init__(self, module):
        self.module = module
    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.module, name)(*arguments)
            assert result[0] == 0, (name, result)
            if name == "cuModuleLoadData":
                globals()["kernel"] = driver.cuModuleGetFunction(result[1], b"nop")[1]
            return result
        return call if name.startswith("cu") else getattr(self.module, name)
cu, rt = Checked(driver), Checked(runtime)
cu.cuInit(0)
"""
THREADS = """import collections, concurrent.futures
threads = collections.defaultdict(lambda: concurrent.futures.ThreadPoolExecutor(1))
def on(thread, line):
    threads[thread].submit(exec, line, globals()).result()
"""
STEP = re.compile(
    r"^  \S+?(?:@(\S+))?: .*\n(?:    driver .*\n(?: {12}.*\n)*)?    python  (.*(?:\n {12}.*)*)", re.MULTILINE
)


def lines_run(lesson):
    transcript = subprocess.check_output([CTXTOP, "check", "--verbose", "--backend", "model", lesson], text=True)
    steps = [(thread, " ".join(line.split())) for thread, line in STEP.findall(transcript.split("-- a new process")[1])]
    steps = [(thread, line) for thread, line in steps if line not in ("os.fork()", "sys.exit()")]
    start = CUPY if any("cupy." in line for _, line in steps) else BINDINGS
    source = FOLDER / f"lines-{lesson}.py"
    source.write_text(start + THREADS + "".join(f"on({thread!r}, {line!r})\n" for thread, line in steps))
    done = subprocess.run(
        [sys.executable, source], capture_output=True, text=True, env=ENVIRONMENT, timeout=120, check=False
    )
    return bool(steps) and done.returncode == 0, f"{len(steps)} lines {done.stderr[-300:]}"


sys.exit(not check_together([(lines_run, lesson) for lesson in one_gpu_lessons()]))
