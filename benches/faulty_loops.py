"""Meets one fault at each turn of a loop, and prints the best time of a turn in nanoseconds.

usage: faulty_loops.py reset|displaced|displaced-and-read|race [mended]
"""

import ctypes
import sys
import time
from collections.abc import Callable

import cupy

TURNS = 2000
FAULT = sys.argv[1]
IS_MENDED = "mended" in sys.argv
driver = ctypes.CDLL("libcuda.so.1")
x = cupy.ones(16)
y = cupy.ones(16)
side = cupy.cuda.Stream(non_blocking=True)


def add() -> None:
    cupy.add(x, x, out=y)


def reset() -> None:
    add()
    if not IS_MENDED:
        driver.cuDevicePrimaryCtxReset_v2(0)


def add_and_read() -> None:
    add()
    y.get()


def race() -> None:
    side.wait_event(cupy.cuda.Stream.null.record())
    with side:
        x.fill(time.perf_counter())
    if IS_MENDED:
        cupy.cuda.Stream.null.wait_event(side.record())
    add()


def nanoseconds(turn: Callable[[], None]) -> float:
    start = time.perf_counter()
    for _ in range(TURNS):
        turn()
    cupy.cuda.Stream.null.synchronize()
    return (time.perf_counter() - start) / TURNS * 1e9


add()
cupy.cuda.Stream.null.synchronize()
if FAULT.startswith("displaced") and not IS_MENDED:
    driver.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0)
loops = {"reset": reset, "displaced": add, "displaced-and-read": add_and_read, "race": race}
print(min(nanoseconds(loops[FAULT]) for _ in range(4)))
