"""An operator pads short inputs in a buffer that it caches by shape, and two streams call it with the same shape.

After https://github.com/flashinfer-ai/flashinfer/pull/4476
"""
import sys

import torch
from numba import cuda

FIXED = "fixed" in sys.argv
ROWS, padded = 1 << 15, {}


@cuda.jit
def add_up(rows, out):
    i = cuda.grid(1)
    out[i] = rows[i, 0] + rows[i, 1] + rows[i, 2] + rows[i, 3]


def operator(short, delay):
    if short.shape not in padded:
        padded[short.shape] = torch.zeros(ROWS, 4, device="cuda")
    rows, out = padded[short.shape], torch.empty(ROWS, device="cuda")
    rows[:, :2].copy_(short)  # first # second
    torch.cuda._sleep(delay)
    stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
    add_up[ROWS // 128, 128, stream](cuda.as_cuda_array(rows), cuda.as_cuda_array(out))  # first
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
