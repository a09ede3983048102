"""Each request makes a stream, and keeps it."""
import time

import cupy

streams = []
for _ in range(300):
    streams.append(cupy.cuda.Stream())  # culprit: memory-growth cupy
    with streams[-1]:
        cupy.ones(4).sum()
    time.sleep(0.02)
