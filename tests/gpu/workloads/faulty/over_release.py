"""A plug-in releases a reference that it never took, which was CuPy's only one."""
import cupy
import driver

block = cupy.cuda.alloc(1 << 20)
driver.check(driver.cu.cuDevicePrimaryCtxRelease_v2(0))  # culprit: over-release
block.memset(0, 256)
