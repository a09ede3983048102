"""The trace of the challenge `spoilt-graph`."""
import threading

import cupy
import torch


def in_background(work):
    thread = threading.Thread(target=work, name="loader")
    thread.start()
    thread.join()


def stage():
    batches.append(cupy.cuda.alloc_pinned_memory(16 << 20))


def warm_up():
    batches.append(cupy.cuda.alloc(32 << 20))


batches = []
x = torch.ones(1024, device="cuda")
y = (x + 1) * 2
in_background(warm_up)
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    y = x + 1
    in_background(stage)
    z = y * 2
