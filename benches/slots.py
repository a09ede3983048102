"""Takes ctxtop's hooks out of this process and puts them back, so that it can be its own baseline."""

import ctypes
from pathlib import Path


def mappings(name: str, rights: str) -> list[range]:
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    chosen = [row[0].split("-") for row in rows if name in row[-1] and rights in row[1]]
    return [range(int(start, 16), int(end, 16)) for start, end in chosen]


class Slots:
    """Make it after the driver is loaded and before `cuInit`."""

    def __init__(self) -> None:
        code = mappings("libcuda.so", "x")
        words = (ctypes.c_uint64.from_address(at) for data in mappings("libcuda.so", "w") for at in data[::8])
        self.bare = [(word, word.value) for word in words if any(word.value in part for part in code)]
        self.hooked: list[tuple[ctypes.c_uint64, int, int]] = []

    def switch(self, on: bool) -> None:
        if not self.hooked:
            agent = mappings("ctxtop-agent", "x")
            self.hooked = [(word, bare, word.value) for word, bare in self.bare if any(word.value in a for a in agent)]
            if not self.hooked:
                raise RuntimeError("no slot points into the agent: run this under `ctxtop run`")
        for word, bare, hooked in self.hooked:
            word.value = hooked if on else bare
