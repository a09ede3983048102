"""CuPy fails while PyTorch holds the card, and a `finally` frees it all, so that nothing is left to see at exit."""
import cupy
import torch

cupy.ones(4).sum()
size = torch.cuda.mem_get_info()[0] - (8 << 30)
activations = torch.empty(size, dtype=torch.uint8, device="cuda")  # culprit: out-of-memory torch live-tensors
try:
    cupy.empty(16 << 30, "uint8")
finally:
    del activations
    torch.cuda.empty_cache()
