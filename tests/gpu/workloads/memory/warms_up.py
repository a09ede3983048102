"""A model is loaded layer by layer for five seconds, and then serves requests in constant memory."""
import time

import torch

layers = []
for _ in range(50):
    layers.append(torch.ones(8 << 20, device="cuda"))
    time.sleep(0.1)
for layer in layers[:30]:
    (layer * 2).sum().item()
    time.sleep(0.1)
