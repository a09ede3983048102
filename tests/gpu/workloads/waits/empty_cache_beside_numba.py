"""PyTorch empties its cache between batches, while Numba's simulation is running on a stream of its own."""
import threading

import torch
from numba import cuda


@cuda.jit
def simulate(steps):
    for _ in range(steps):
        cuda.nanosleep(1_000_000)


def background():
    simulate[1, 1, stream](1500)  # culprit: stalled-by-neighbour


stream = cuda.stream()
simulate[1, 1, stream](1)
batch = torch.ones(1 << 24, device="cuda")
torch.cuda.synchronize()
del batch
thread = threading.Thread(target=background)
thread.start()
thread.join()
torch.cuda.empty_cache()
