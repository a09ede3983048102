"""A callback drops the last reference to a CuPy buffer, whose free is then made on the driver's thread."""
import cupy


def finished(buffers):
    buffers.clear()  # culprit: call-in-callback


stream = cupy.cuda.Stream()
stream.launch_host_func(finished, [cupy.cuda.Memory(1 << 20)])
stream.synchronize()
