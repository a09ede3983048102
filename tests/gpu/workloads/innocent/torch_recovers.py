"""PyTorch runs out of memory, empties its cache and goes on."""
import torch

try:
    torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    torch.cuda.empty_cache()
print(torch.fft.fft(torch.ones(8, device="cuda")).real.sum().item())
