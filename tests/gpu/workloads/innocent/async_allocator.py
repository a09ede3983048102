"""PyTorch allocates from the driver's pools, and hands tensors between streams."""
import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
import torch

side = torch.cuda.Stream()
for _ in range(20):
    x = torch.ones(1 << 18, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        total = x.sum()
    x.record_stream(side)
side.synchronize()
print(total.item())
