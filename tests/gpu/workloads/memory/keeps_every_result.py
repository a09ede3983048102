"""A service keeps 32 MiB of every request, for 12 seconds.

Run with: --tensors
"""
import time

import torch

audit = []
for _ in range(120):
    audit.append(torch.ones(8 << 20, device="cuda"))  # culprit: memory-growth torch
    time.sleep(0.1)
print("reserved MiB:", torch.cuda.memory_reserved() >> 20)
