"""PyTorch fills the card by itself, page by page, through mapped memory."""
import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch

weights = torch.zeros(1 << 30, device="cuda")
history = []
while True:
    history.append(torch.empty(9 << 30, dtype=torch.uint8, device="cuda"))  # culprit: out-of-memory torch live-tensors
