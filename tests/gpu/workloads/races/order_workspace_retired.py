"""A server captures a graph for each of 24 rising sizes, keeps every outgrown workspace for them, and then serves."""
import time

import cupy
import torch

fill = cupy.RawKernel('extern "C" __global__ void fill(float* out, float value) { out[threadIdx.x] = value; }', "fill")
fill.compile()
workspaces, graphs = [], []
for size in range(1, 25):
    workspaces.append(torch.empty(size << 20, device="cuda"))
    graphs.append(torch.cuda.CUDAGraph())
    with torch.cuda.graph(graphs[-1]), cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        fill((1,), (32,), (cupy.uint64(workspaces[-1].data_ptr()), cupy.float32(size)))
    time.sleep(0.1)
for request in range(240):
    graphs[request % 24].replay()
    time.sleep(0.01)
print("expected 300.0, got", sum(workspace[0].item() for workspace in workspaces))
