"""One thread queues long work through PyTorch, and then asks CuPy to wait for it. That is what it means to do."""
import cupy
import torch

x = torch.ones(8, device="cuda")
y = cupy.asarray(x) + 1
for _ in range(3):
    torch.cuda._sleep(500_000_000)
    print(y.get().sum())
