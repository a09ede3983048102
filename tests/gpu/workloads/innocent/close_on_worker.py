"""A worker thread closes Numba, which resets only on the main thread."""
import threading

import cupy
import numpy
from numba import cuda


def work():
    cuda.to_device(numpy.ones(9))
    cuda.close()


x = cupy.arange(1 << 20)
cupy.cuda.Device().synchronize()
worker = threading.Thread(target=work)
worker.start()
worker.join()
x.get()
