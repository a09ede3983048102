"""PyTorch reads a loss on the default stream, which waits for a long kernel on CuPy's blocking stream."""
import threading

import cupy
import torch

SPIN = 'extern "C" __global__ void spin(long long n) { long long t = clock64(); while (clock64() - t < n); }'
spin, stream = cupy.RawKernel(SPIN, "spin"), cupy.cuda.Stream()
loss = torch.ones(8, device="cuda").sum()


def augment(cycles):
    spin((1,), (1,), (cupy.int64(cycles),), stream=stream)  # culprit: stalled-by-neighbour


spin((1,), (1,), (cupy.int64(1),), stream=stream)
loss.item()
thread = threading.Thread(target=augment, args=(2_000_000_000,))
thread.start()
thread.join()
print(loss.item())
