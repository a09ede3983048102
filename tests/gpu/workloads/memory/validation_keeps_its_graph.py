"""A validation step lacks `no_grad`, so each score that is kept holds on to its activations.

Run with: --tensors
"""
import time

import torch

model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Tanh(), torch.nn.Linear(1024, 1)).cuda()
optimiser = torch.optim.Adam(model.parameters())
held_out = torch.randn(1024, 1024, device="cuda")
total = 0
for step in range(150):
    optimiser.zero_grad()
    model(torch.randn(2048 + 64 * (step % 7), 1024, device="cuda")).square().mean().backward()
    optimiser.step()
    total = total + model(held_out).mean()  # culprit: memory-growth torch
    time.sleep(0.04)
