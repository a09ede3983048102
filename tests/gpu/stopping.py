"""On a real GPU: a reset is skipped on the screen, in `watch` and after an attach, and a benchmark runs beside it.

usage: stopping.py CTXTOP FOLDER [NAME...]   What each screen drew is left in FOLDER.
"""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time

from watching import CTXTOP, ENVIRONMENT, FOLDER, WORKLOADS, check_together

PROGRAM = WORKLOADS / "faulty" / "reset_by_neighbour.py"
RIGHT_OUTPUT = "cupy: expected 18, got 18.0\ntorch: expected 9, got 9.0\n"
PATIENCE = 60


class Screen:
    def __init__(self, name, *arguments):
        self.name = name
        self.rows = 30
        self.terminal, theirs = os.openpty()
        self.resize()
        environment = {**ENVIRONMENT, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        command = ["setsid", "--ctty", CTXTOP, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        os.close(self.terminal)

    def resize(self):
        """A new size has the whole screen drawn, and not only what has changed."""
        self.rows ^= 1
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", self.rows, 110, 0, 0))

    def frame(self):
        self.resize()
        drawn = b""
        until = time.monotonic() + 0.5
        while time.monotonic() < until:
            if select.select([self.terminal], [], [], 0.05)[0]:
                drawn += os.read(self.terminal, 1 << 16)
        return drawn

    def shows(self, text):
        until = time.monotonic() + PATIENCE
        while time.monotonic() < until:
            drawn = self.frame()
            (FOLDER / f"{self.name}-{re.sub(r'[^a-z]+', '-', text)}.ansi").write_bytes(drawn)
            if text.replace(" ", "") in re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]| ", "", drawn.decode(errors="replace")):
                return
        raise TimeoutError(f"{text!r} was not drawn")

    def press(self, keys, text):
        os.write(self.terminal, keys.encode())
        self.shows(text)


def in_watch(name):
    with Screen(name, "watch", "--stop", "harm", "--", sys.executable, PROGRAM) as screen:
        screen.shows("is about to reset the primary context")
        screen.shows("would lose")
        screen.press("s", "exited with 0")
        screen.shows("torch: expected 9, got 9.0")
    return True, "skipped, and it finished"


def stepping(name):
    with Screen(name, "watch", "--stop", "contexts", "--", sys.executable, PROGRAM) as screen:
        screen.shows("is about to")
        screen.press(" ", "is about to")
        screen.press("Z", "Threads now stop before harm")
        screen.press(" ", "is about to reset the primary context")
        screen.press("s", "exited with 0")
    return True, "stepped, skipped, and it finished"


def after_attach(name):
    waiting = FOLDER / PROGRAM.name
    waiting.write_text(PROGRAM.read_text().replace("cuda.close()", "print(flush=True); input(); cuda.close()"))
    program = subprocess.Popen([sys.executable, waiting], stdin=-1, stdout=-1, text=True, env=ENVIRONMENT)
    program.stdout.readline()
    with Screen(name, "attach", program.pid, "--stop", "harm") as screen:
        screen.shows("primary")
        print(file=program.stdin, flush=True)
        screen.shows("is about to reset the primary context")
        screen.press("b", "Start a benchmark?")
        screen.press("y", "calls/s")
        screen.press("b", "The benchmark has stopped")
        screen.press("s", "ctxtop overruled 1 call")
        output = program.communicate(timeout=PATIENCE)[0]
    return output == RIGHT_OUTPUT and program.returncode == 0, repr(output)


sys.exit(not check_together([(judge, judge.__name__) for judge in (in_watch, stepping, after_attach)]))
