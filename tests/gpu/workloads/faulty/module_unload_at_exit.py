"""A filter destroys the context that CuPy moved into; nothing fails until CuPy unloads its modules at exit."""
import cupy
import driver

# Asked later, this would call cudaSetDevice and so replace the filter's context.
print("compute capability", cupy.cuda.Device().compute_capability)
filter_context = driver.create_context()
cupy.log(cupy.ones((120, 120)))
driver.check(driver.cu.cuCtxSynchronize())
driver.check(driver.cu.cuCtxDestroy_v2(filter_context))  # culprit: destroyed-under-owner
print("done")
