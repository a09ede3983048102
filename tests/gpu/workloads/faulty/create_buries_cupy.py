"""A new context buries the primary, in which CuPy had loaded a kernel."""
import cupy
import driver

kernel = cupy.RawKernel('extern "C" __global__ void nop() {}', "nop")
kernel((1,), (1,), ())
driver.create_context()  # culprit: context-displaced
kernel((1,), (1,), ())
