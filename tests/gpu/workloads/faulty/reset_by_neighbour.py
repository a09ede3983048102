"""Numba's close() resets the primary context under PyTorch and CuPy."""
import cupy
import numpy
import torch
from numba import cuda

x = torch.ones(9, device="cuda")
y = cupy.ones(9) * 2
cuda.to_device(numpy.ones(9))
cuda.close()  # culprit: reset-under-owner
try:
    print("cupy: expected 18, got", y.get().sum())
except Exception as error:
    print("cupy:", error)
print("torch: expected 9, got", x.cpu().sum().item())
