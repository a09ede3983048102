"""The collector frees a buffer in a cycle during a capture. After NVIDIA/warp#1714 and pytorch/pytorch#161037."""
import gc

import cupy
import torch

gc.disable()
x, solver = torch.ones(8, device="cuda") * 2, [cupy.cuda.Memory(1 << 20)]
solver.append(solver)
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    del solver
    gc.collect()  # culprit: capture-broken
    y = x * 2
