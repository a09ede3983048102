"""Fails a driver call from many sorts of place, and prints the lines that Python itself gives for each."""

import asyncio
import ctypes as C
import dataclasses
import json
import sys
import threading
import traceback

cu = C.CDLL("libcuda.so.1")
cu.cuInit(0)


def fail():
    stack = reversed(traceback.extract_stack(sys._getframe(1)))
    print(json.dumps([frame.lineno for frame in stack if frame.filename == __file__]))
    cu.cuCtxPushCurrent_v2(None)


class Warm:
    def __init__(self, really):
        if really:
            fail()


@dataclasses.dataclass
class Generated:
    def __post_init__(self):
        fail()


def spread():
    try:
        raise ValueError
    except ValueError:
        return [
            1,
            fail(),
            3,
        ]


def generator():
    yield 1
    yield fail()


async def coroutine():
    await asyncio.sleep(0)
    fail()


def build(turn):
    Warm(turn == 199)


for turn in range(200):
    build(turn)
Generated()
list(generator())
asyncio.run(coroutine())
thread = threading.Thread(target=spread)
thread.start()
thread.join()
