"""A forked child uses CUDA that its parent had initialised."""
import os

import cupy

cupy.ones(9).sum().item()
if os.fork() == 0:  # culprit: fork-after-init
    try:
        cupy.ones(1 << 24).sum().item()
    except Exception as error:
        print("child:", error, flush=True)
    os._exit(0)
os.wait()
