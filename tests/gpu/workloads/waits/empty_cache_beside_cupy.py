"""PyTorch empties its cache between batches, while CuPy's simulation is running on a stream of its own."""
import threading

import cupy
import torch

SOURCE = """extern "C" __global__ void simulate(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
simulate = cupy.RawKernel(SOURCE, "simulate")


def background():
    with stream:
        simulate((1,), (1,), (cupy.int64(3_000_000_000),))  # culprit: stalled-by-neighbour


stream = cupy.cuda.Stream(non_blocking=True)
simulate((1,), (1,), (cupy.int64(1),))
batch = torch.ones(1 << 24, device="cuda")
torch.cuda.synchronize()
del batch
thread = threading.Thread(target=background)
thread.start()
thread.join()
torch.cuda.empty_cache()
