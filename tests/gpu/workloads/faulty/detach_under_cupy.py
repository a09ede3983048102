"""Old code detaches from its context after CuPy has allocated in it."""
import cupy
import driver

context = driver.create_context()
x = cupy.empty(8)
driver.check(driver.cu.cuCtxDetach(context))  # culprit: destroyed-under-owner
try:
    x.get()
except RuntimeError:
    print("cupy failed")
