"""Times a terminal program through a pseudo-terminal."""

import fcntl
import os
import pty
import select
import signal
import struct
import termios
import time
from pathlib import Path


class Screen:
    def __init__(self, command: list[str]) -> None:
        self.started = time.perf_counter()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
            os.execvpe(command[0], command, {**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8"})

    def __enter__(self) -> "Screen":
        return self

    def __exit__(self, *_: object) -> None:
        os.kill(self.pid, signal.SIGTERM)
        self.drain(0.2)
        os.close(self.fd)
        os.waitpid(self.pid, 0)

    def read(self, seconds: float) -> bytes:
        try:
            return os.read(self.fd, 1 << 16) if select.select([self.fd], [], [], seconds)[0] else b""
        except OSError:
            return b""

    def drain(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self.read(left)

    def until(self, text: bytes, since: float) -> float:
        """Milliseconds from `since` until `text` has been drawn."""
        seen = b""
        while text not in seen:
            if time.perf_counter() - since > 120:
                raise TimeoutError(f"{text!r} was not drawn")
            seen += self.read(1)
        return (time.perf_counter() - since) * 1e3

    def press(self, key: bytes, drawn: bytes) -> float:
        self.drain(0.03)
        pressed = time.perf_counter()
        os.write(self.fd, key)
        return self.until(drawn, pressed)

    def cpu_percent(self, seconds: float) -> float:
        def used() -> int:
            return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{self.pid}/task").glob("*/schedstat"))

        before = used()
        self.drain(seconds)
        return (used() - before) / 1e7 / seconds

    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024
