"""An exit handler empties PyTorch's cache, and so starts CUDA in a program that never used it."""
import atexit

import torch


@atexit.register
def tidy():
    torch.cuda.synchronize()  # culprit: late-teardown
