"""Worker threads keep a spectrum for every key, beside temporaries that the main thread frees.

Run with: --tensors
"""
import time
from concurrent.futures import ThreadPoolExecutor

import cupy

spectra = {}


def serve(key):
    signal = cupy.full(1 << 20, key, "f")
    spectra[key] = cupy.abs(signal)  # culprit: memory-growth cupy
    return signal * 2


with ThreadPoolExecutor(3) as workers:
    for key in range(140):
        workers.submit(serve, key).result().sum()
        time.sleep(0.05)
