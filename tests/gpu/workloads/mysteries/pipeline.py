"""The trace of the challenge `dead-weights`."""
import threading

import cupy
import numpy
import torch
from cuda.bindings import runtime
from numba import cuda


def finish_batch():
    runtime.cudaSetDevice(0)
    runtime.cudaDeviceSynchronize()
    runtime.cudaDeviceReset()


weights = torch.ones(1 << 24, device="cuda")
batch = cupy.zeros(1 << 18)
labels = cuda.to_device(numpy.zeros(1000))
del batch
cupy.get_default_memory_pool().free_all_blocks()
worker = threading.Thread(target=finish_batch)
worker.start()
worker.join()
runtime.cudaSetDevice(0)
weights.cpu()
