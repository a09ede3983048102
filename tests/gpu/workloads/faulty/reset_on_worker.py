"""A worker thread resets the device, under the main thread's CuPy array."""
import threading

import cupy
from cuda.bindings import runtime


def work():
    runtime.cudaSetDevice(0)
    runtime.cudaDeviceReset()  # culprit: reset-under-owner


x = cupy.arange(1 << 20)
cupy.cuda.Device().synchronize()
worker = threading.Thread(target=work)
worker.start()
worker.join()
x.get()
