"""PyTorch runs out of memory, clears the error at once, and the program goes on with less."""
import torch

try:
    x = torch.empty(1 << 42, dtype=torch.uint8, device="cuda")
except torch.OutOfMemoryError:
    x = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
print(x.zero_().sum().item())
