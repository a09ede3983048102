"""One thread queues long work through PyTorch, and then asks CuPy for its result. That is what it means to do."""
import cupy
import torch

x = torch.ones(8, device="cuda")
y = cupy.asarray(x)
for _ in range(3):
    torch.cuda._sleep(500_000_000)
    print(y.get().sum())
