"""CuPy's first kernel replaces the context of old code, which then cannot detach from it."""
import cupy
import driver

context = driver.create_context()
x = cupy.arange(8)  # culprit: context-displaced
print(driver.cu.cuCtxDetach(context))
