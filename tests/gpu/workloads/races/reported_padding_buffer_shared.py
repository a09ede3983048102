"""An operator pads short inputs in a buffer that it caches by shape, and two streams call it with the same shape.

After https://github.com/flashinfer-ai/flashinfer/pull/4476
"""
import sys

import cupy
import torch

FIXED = "fixed" in sys.argv
ROWS, padded = 1 << 15, {}
add_up = cupy.RawKernel("""extern "C" __global__ void add_up(const float4* rows, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = rows[i].x + rows[i].y + rows[i].z + rows[i].w;
}""", "add_up")


def operator(short, delay):
    if short.shape not in padded:
        padded[short.shape] = torch.zeros(ROWS, 4, device="cuda")
    rows, out = padded[short.shape], torch.empty(ROWS, device="cuda")
    rows[:, :2].copy_(short)  # first # second
    torch.cuda._sleep(delay)
    with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
        add_up((ROWS // 128,), (128,), (cupy.uint64(rows.data_ptr()), cupy.uint64(out.data_ptr())))  # first
    return out


ones, threes = torch.ones(ROWS, 2, device="cuda"), torch.full((ROWS, 2), 3.0, device="cuda")
left, right = torch.cuda.Stream(), torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(left):
    operator(threes, 1)  # loads the kernels
torch.cuda.synchronize()
with torch.cuda.stream(left):
    twos = operator(ones, 500_000_000)
if FIXED:
    right.wait_stream(left)
with torch.cuda.stream(right):
    sixes = operator(threes, 1)
torch.cuda.synchronize()
print("expected 2 and 6, got", twos[0].item(), "and", sixes[0].item())
