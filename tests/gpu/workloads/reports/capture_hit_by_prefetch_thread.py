"""A prefetch thread pins host memory while PyTorch captures a graph in global mode, and both fail."""
import threading

import cupy
import torch


def prefetch():
    try:
        staged.append(cupy.cuda.alloc_pinned_memory(16 << 20))  # culprit: capture-broken
    except cupy.cuda.runtime.CUDARuntimeError as error:
        print("prefetch thread:", error)


x = torch.ones(8, device="cuda") * 2
staged = [cupy.cuda.alloc_pinned_memory(1024)]
background = threading.Thread(target=prefetch, name="prefetch")
try:
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        y = x * 2
        background.start()
        background.join()  # makes the race certain
        z = y * 2
    print("captured")
except RuntimeError as error:
    print("torch:", str(error).splitlines()[0])
