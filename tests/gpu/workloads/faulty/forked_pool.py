"""A pool of forked workers uses CuPy, which the parent had started."""
import multiprocessing

import cupy


def work(size):
    try:
        return cupy.cuda.runtime.malloc(size)
    except RuntimeError:
        return "failed"


cupy.ones(9)
with multiprocessing.get_context("fork").Pool(2) as pool:  # culprit: fork-after-init
    print(pool.map(work, [1024] * 8))
