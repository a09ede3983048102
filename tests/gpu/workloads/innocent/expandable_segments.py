"""PyTorch maps and unmaps virtual memory as its tensors grow."""
import os

import torch

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
for size in (1 << 20, 1 << 26, 1 << 22, 1 << 27):
    print(torch.ones(size, dtype=torch.uint8, device="cuda").sum().item())
    torch.cuda.empty_cache()
