"""CuPy's pool keeps the memory of an array that is gone, and PyTorch runs out.

Run with: --tensors
"""
import cupy
import torch

size = torch.cuda.mem_get_info()[0] * 2 // 3
scratch = cupy.empty(size, "uint8")  # culprit: out-of-memory cupy idle-cache
del scratch
torch.empty(size, dtype=torch.uint8, device="cuda")
