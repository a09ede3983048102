"""Workers are forked before CUDA starts, and each starts its own."""
import multiprocessing

import cupy


def work(size):
    return cupy.ones(size).sum().item()


with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, [3, 4]), work(5))
