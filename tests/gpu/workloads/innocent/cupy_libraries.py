"""CuPy calls cuBLAS, cuSOLVER, cuRAND and cuFFT on a worker, and captures a graph."""
import threading

import cupy


def work():
    x = cupy.random.default_rng(0).random((32, 32))
    print(cupy.linalg.inv(x @ x.T + cupy.eye(32)).shape, cupy.fft.fft(x).shape)


worker = threading.Thread(target=work)
worker.start()
worker.join()
y = cupy.zeros(8)
y += 1
cupy.cuda.Device().synchronize()
with cupy.cuda.Stream(non_blocking=True) as stream:
    stream.begin_capture()
    y += 1
    stream.end_capture().launch()
    stream.synchronize()
cupy.get_default_memory_pool().free_all_blocks()
print(y.get().sum())
