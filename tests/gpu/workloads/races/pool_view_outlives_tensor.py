"""CuPy wraps a temporary tensor's address without holding it, and PyTorch's pool takes the block back."""
import sys

import cupy
import torch

FIXED = "fixed" in sys.argv


def wrap(tensor):
    memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), tensor.nbytes, tensor if FIXED else None)
    return cupy.ndarray(tensor.shape, "f", cupy.cuda.MemoryPointer(memory, 0))


prices = wrap(torch.full((1024,), 7.0, device="cuda"))  # culprit: stale-tensor
print("at first:", (prices * 1).get()[0])
unrelated = torch.full((1024,), -1.0, device="cuda")
print("expected 7, got", (prices * 1).get()[0])
