"""Numba's own kernels run on streams from a pool of threads, inside its device scope."""
from concurrent.futures import ThreadPoolExecutor

import numpy
from numba import cuda


@cuda.jit
def double(values):
    values[cuda.grid(1)] *= 2


def work(start):
    with cuda.gpus[0]:
        stream = cuda.stream()
        values = cuda.to_device(numpy.full(1 << 15, start), stream)
        double[128, 256, stream](values)
        return int(values.copy_to_host(stream=stream).sum())


print(work(1))
with ThreadPoolExecutor(3) as pool:
    print(sum(pool.map(work, range(12))))
