"""A bounded replay buffer fills in two seconds, and each request's cache grows and is dropped again.

Run with: --tensors
"""
import collections
import time

import torch

replay = collections.deque(maxlen=50)
for _ in range(8):
    keys = torch.empty(0, device="cuda")
    for _ in range(25):
        keys = torch.cat([keys, torch.ones(1 << 20, device="cuda")])
        replay.append(torch.ones(1 << 20, device="cuda"))
        time.sleep(0.04)
