"""A plug-in pops once too often, and takes CuPy's context with it."""
import cupy
import driver

kernel = cupy.RawKernel('extern "C" __global__ void nop() {}', "nop")
kernel((1,), (1,), ())
driver.make(driver.cu.cuCtxPopCurrent_v2)  # culprit: unbalanced-stack
kernel((1,), (1,), ())
