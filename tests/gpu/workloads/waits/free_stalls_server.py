"""A free waits for a neighbour's long kernel while it holds the context's lock, so a third thread cannot launch."""
import threading
import time

import cupy
import torch


def index():
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(6_000_000_000)  # culprit: stalled-by-neighbour


def tidy():
    scratch.clear()  # culprit: stalled-by-neighbour


x, serving = torch.ones(8, device="cuda"), torch.cuda.Stream()
with torch.cuda.stream(serving):
    torch.cuda._sleep(1)
    x.add_(1)
scratch = [cupy.cuda.Memory(8 << 20)]
torch.cuda.synchronize()
for work in (index, tidy):
    threading.Thread(target=work, name=work.__name__).start()
    time.sleep(0.2)
began = time.perf_counter()
with torch.cuda.stream(serving):
    x.add_(1)
print(f"one launch took {time.perf_counter() - began:.1f} s")
