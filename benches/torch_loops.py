"""A PyTorch process that times one round of a loop for each line on its input.

Bare and watched processes take turns round by round, so that both meet the same machine.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from slots import Slots

driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
slots = Slots()
x = torch.ones(16, device="cuda")
layers = [torch.nn.Conv2d(3, 64, 3), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3), torch.nn.Flatten()]
model = torch.nn.Sequential(*layers, torch.nn.Linear(64 * 60 * 60, 10)).cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
images, labels = torch.randn(128, 3, 64, 64, device="cuda"), torch.randint(10, (128,), device="cuda")
few_images, few_labels = images[:2], labels[:2]
driver.cuCtxGetCurrent(ctypes.byref(context))


def train(images: torch.Tensor, labels: torch.Tensor) -> None:
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    optimiser.step()


def pair() -> None:
    driver.cuCtxPushCurrent_v2(context)
    driver.cuCtxPopCurrent_v2(None)


def nanoseconds(work: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count * 1e9


def hooked_over_unhooked(work: Callable[[], object], count: int, rounds: int) -> float:
    ratios = []
    for turn in range(rounds):
        taken = {}
        for on in (True, False) if turn % 2 else (False, True):
            slots.switch(on)
            taken[on] = nanoseconds(work, count)
        ratios.append(taken[True] / taken[False])
    slots.switch(True)
    return median(ratios)


LOOPS: dict[str, Callable[[], object]] = {
    "launch": lambda: x.add_(1),
    "train": lambda: train(images, labels),
    # The GPU waits for the processor here, so none of the hooks' time is hidden behind its work.
    "train-small": lambda: train(few_images, few_labels),
    "pair": pair,
}

for line in sys.stdin:
    name, count, *rounds = line.split()
    if name == "memory":
        status = dict(row.split(":") for row in Path("/proc/self/status").read_text().splitlines())
        print(sum(int(status[field].split()[0]) for field in ("RssAnon", "RssShmem")) / 1024, flush=True)
    elif rounds:
        print(hooked_over_unhooked(LOOPS[name], int(count), int(rounds[0])), flush=True)
    else:
        print(nanoseconds(LOOPS[name], int(count)), flush=True)
