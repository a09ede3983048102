"""The main thread destroys a context in which a pool's thread has CuPy working."""
from concurrent.futures import ThreadPoolExecutor

import cupy
import driver

context = driver.create_context()
with ThreadPoolExecutor(1) as pool:
    pool.submit(driver.cu.cuCtxSetCurrent, context).result()
    pool.submit(cupy.cuda.runtime.malloc, 1 << 20).result()
    driver.check(driver.cu.cuCtxDestroy_v2(context))  # culprit: destroyed-under-owner
    pool.submit(cupy.cuda.runtime.malloc, 1 << 20).result()
