"""Numba reads the second half of a tensor on its own stream, before PyTorch has written the whole."""
import sys

import torch
from numba import cuda

FIXED = "fixed" in sys.argv
frames = torch.zeros(1 << 16, device="cuda")
half, mine, side = cuda.as_cuda_array(frames[1 << 15 :]), cuda.stream(), torch.cuda.Stream()
if FIXED:
    mine = cuda.external_stream(side.cuda_stream)
for delay, value in ((1, 1), (1_000_000_000, 3)):  # the first turn loads the kernels
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(delay)
        frames.fill_(value)  # first
    got = half.copy_to_host(stream=mine)  # second
    mine.synchronize()
print("expected 3, got", got[0])
