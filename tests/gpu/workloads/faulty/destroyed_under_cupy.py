"""An image filter leaves its own context current, CuPy moves in, and the filter destroys it."""
import cupy
import driver

filter_context = driver.create_context()
x = cupy.ones((120, 120))
print("before:", cupy.log(x).sum().item())
driver.check(driver.cu.cuCtxDestroy_v2(filter_context))  # culprit: destroyed-under-owner
print("after:", x.get().sum())
