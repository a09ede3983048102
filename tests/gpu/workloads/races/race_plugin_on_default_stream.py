"""A plug-in launches on the default stream, although its caller works on a stream of its own."""
import sys

import cupy
import torch

FIXED = "fixed" in sys.argv
scale = cupy.RawKernel(
    'extern "C" __global__ void scale(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x] * 2; }', "scale"
)
weights, out = torch.full((256, 256), 1 / 256, device="cuda"), torch.zeros(256, device="cuda")
with torch.cuda.stream(torch.cuda.Stream()):
    for delay, value in ((1, 1.0), (1_000_000_000, 3.0)):  # the first turn loads the kernels
        torch.cuda.synchronize()
        torch.cuda._sleep(delay)
        hidden = torch.full((256, 256), value, device="cuda") @ weights  # first
        with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream) if FIXED else cupy.cuda.Stream.null:
            scale((1,), (256,), (hidden.data_ptr(), out.data_ptr()))  # second
torch.cuda.synchronize()
print("expected 6, got", out[0].item())
