"""PyTorch keeps only the address of a CuPy stream, which is then collected. After cupy/cupy#5264 and #3141."""
import cupy
import torch

x, stream = torch.ones(8, device="cuda") * 2, cupy.cuda.Stream()
borrowed = torch.cuda.ExternalStream(stream.ptr)
del stream  # culprit: stale-handle
with torch.cuda.stream(borrowed):
    x *= 2
borrowed.synchronize()
