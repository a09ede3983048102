"""On a real GPU: the directed recordings and the one-GPU lessons, exported to C and to Python.

usage: exports.py CTXTOP FOLDER [NAME...]   The programs are left in FOLDER.
"""

import subprocess
import sys
from pathlib import Path

from watching import CTXTOP, FOLDER, check_together, one_gpu_lessons


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def exported(script, language, suffix):
    source = FOLDER / f"{Path(script).stem}{suffix}"
    source.write_text(
        subprocess.check_output([CTXTOP, "export", script, "--to", language], stderr=subprocess.DEVNULL, text=True)
    )
    return source


def verdict(done):
    return done.returncode == 0, " ".join(line for line in done.stdout.splitlines() if "DIFFERS" in line) + done.stderr


def in_c(script):
    source = exported(script, "c", ".c")
    subprocess.run(["cc", source, "-pthread", "-ldl", "-o", source.with_suffix("")], check=True)
    return verdict(run(source.with_suffix("")))


def in_python(script):
    return verdict(run(sys.executable, "-I", exported(script, "python", ".py")))


scripts = [*one_gpu_lessons(), *sorted((Path(__file__).resolve().parents[1] / "oracle/directed").iterdir())]
sys.exit(not check_together([(way, script) for script in scripts for way in (in_c, in_python)]))
