"""A CuPy server syncs the device after each request, while PyTorch indexes in the background, again and again."""
import threading
import time

import cupy
import torch


def index():
    with torch.cuda.stream(side):
        for _ in range(12):
            torch.cuda._sleep(300_000_000)  # culprit: stalled-by-neighbour
            side.synchronize()


side, own = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
torch.cuda._sleep(1)
x = cupy.ones(8)
indexer = threading.Thread(target=index, name="indexer")
for request in range(60):
    with own:
        x += 1
    cupy.cuda.Device().synchronize()
    time.sleep(0.02)
    if request == 40:
        indexer.start()
indexer.join()
