"""NVIDIA's bindings create a context over PyTorch's, whose event then belongs to another."""
import torch
from cuda.bindings import driver

x = torch.ones(8, device="cuda")
event = torch.cuda.Event()
event.record()
driver.cuCtxCreate(None, 0, 0)  # culprit: context-displaced
try:
    event.record()
except RuntimeError:
    print("torch failed")
