"""A PyTorch process that times one round of a loop for each line on its input.

Bare and watched processes take turns round by round, so that both meet the same machine.
"""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import median

import torch
from slots import Slots
from torchvision.models import resnet18, resnet50

driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
slots = Slots()
x = torch.ones(16, device="cuda")
driver.cuCtxGetCurrent(ctypes.byref(context))
if "HISTORY" in os.environ:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)


def convolutions(num_classes: int) -> torch.nn.Module:
    layers = [torch.nn.Conv2d(3, 64, 3), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3), torch.nn.Flatten()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(64 * 60 * 60, num_classes))


def training(build: Callable[..., torch.nn.Module], batch: int, side: int) -> Callable[[], None]:
    model = build(num_classes=10).cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
    images, labels = torch.randn(batch, 3, side, side, device="cuda"), torch.randint(10, (batch,), device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()

    step()
    return step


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


# A model, its batch and the side of its images. With the small batches the GPU waits for the processor, so none of the
# hooks' time is hidden behind its work.
TRAINING = {
    "train": (convolutions, 128, 64),
    "train-small": (convolutions, 2, 64),
    "resnet50": (resnet50, 64, 224),
    "resnet18": (resnet18, 16, 64),
}


@cache
def loop(name: str) -> Callable[[], object]:
    """A model is built when it is first asked for, since dozens of these processes share the GPU."""
    if name == "launch":
        return lambda: x.add_(1)
    return pair if name == "pair" else training(*TRAINING[name])


for line in sys.stdin:
    name, count, *rounds = line.split()
    if name == "memory":
        status = dict(row.split(":") for row in Path("/proc/self/status").read_text().splitlines())
        print(sum(int(status[field].split()[0]) for field in ("RssAnon", "RssShmem")) / 1024, flush=True)
    elif rounds:
        print(hooked_over_unhooked(loop(name), int(count), int(rounds[0])), flush=True)
    else:
        print(nanoseconds(loop(name), int(count)), flush=True)
