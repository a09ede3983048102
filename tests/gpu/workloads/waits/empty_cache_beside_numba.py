"""PyTorch empties its cache between batches, while Numba's simulation is running on a stream of its own."""
import threading

import numpy
import torch
from numba import cuda


@cuda.jit
def simulate(state, steps):
    value = state[0]
    for _ in range(steps):
        value = value * 0.5 + 1.0
    state[0] = value


def background():
    simulate[1, 1, stream](state, 300_000_000)  # culprit: stalled-by-neighbour


stream, state = cuda.stream(), cuda.to_device(numpy.zeros(1))
simulate[1, 1, stream](state, 1)
batch = torch.ones(1 << 24, device="cuda")
torch.cuda.synchronize()
del batch
thread = threading.Thread(target=background)
thread.start()
thread.join()
torch.cuda.empty_cache()
