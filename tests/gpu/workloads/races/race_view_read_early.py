"""CuPy keeps a view of a tensor, and reads it while PyTorch's side stream has yet to write it."""
import sys

import cupy
import torch

FIXED = "fixed" in sys.argv
features = torch.zeros(1 << 16, device="cuda")
view = cupy.from_dlpack(features)
side = torch.cuda.Stream()
reader = cupy.cuda.ExternalStream(side.cuda_stream) if FIXED else cupy.cuda.Stream.null
for delay, value in ((1, 1), (1_000_000_000, 3)):  # the first turn loads the kernels
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(delay)
        features.fill_(value)  # first
    with reader:
        doubled = view * 2  # second
with reader:  # on any other stream, this download would race with the second line
    print("expected 6, got", doubled.get()[0])
