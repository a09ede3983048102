"""A kernel library grows its workspace after a capture, so each replay scribbles on whoever got the old block."""
import sys

import cupy
import torch

FIXED = "fixed" in sys.argv
twice = cupy.RawKernel(
    """extern "C" __global__ void twice(const float* x, float* out) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        out[i] = 2 * x[i];
    }""",
    "twice",
)
workspace, outgrown = torch.empty(1 << 16, device="cuda"), []
small, large = torch.ones(1 << 16, device="cuda"), torch.ones(1 << 17, device="cuda")


def project(x):
    global workspace
    if FIXED and workspace.numel() < x.numel():
        outgrown.append(workspace)
        workspace = torch.empty_like(x)
    if workspace.numel() < x.numel():
        workspace.resize_(x.numel())  # culprit: stale-tensor
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        twice((x.numel() // 256,), (256,), (cupy.uint64(x.data_ptr()), cupy.uint64(workspace.data_ptr())))


project(small)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    project(small)
project(large)  # culprit: stale-tensor
weights = torch.full((1 << 16,), 7.0, device="cuda")  # the old block is still PyTorch's, and mapped
graph.replay()
print("weights: expected 7.0, got", weights[0].item())
