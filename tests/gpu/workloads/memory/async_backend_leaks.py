"""With the driver's own pool behind PyTorch, a leak has its line with no option."""
import os
import time

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"

import torch

frames = []
for _ in range(140):
    decoded = torch.rand(8 << 20, device="cuda")
    frames.append(decoded[: 1 << 20].clone())  # culprit: memory-growth torch
    time.sleep(0.05)
