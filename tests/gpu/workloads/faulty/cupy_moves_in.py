"""CuPy allocates in a context that was left current. Nothing destroys it."""
import cupy
from cuda.bindings import driver

driver.cuInit(0)
driver.cuCtxCreate(None, 0, 0)  # culprit: foreign-context
block = cupy.cuda.runtime.malloc(1 << 20)
