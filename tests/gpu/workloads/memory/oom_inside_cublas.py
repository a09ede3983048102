"""CuPy's pool has the card, and PyTorch's first product finds no room for cuBLAS."""
import cupy
import torch

x = torch.ones(64, 64, device="cuda")
frames = cupy.empty(cupy.cuda.Device().mem_info[0] - (6 << 20), "uint8")  # culprit: out-of-memory cupy
del frames
print((x @ x).sum().item())
