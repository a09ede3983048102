"""The program resets the device through NVIDIA's bindings, to get memory back from PyTorch."""
import torch
from cuda.bindings import runtime

x = torch.ones(1 << 20, device="cuda")
torch.cuda.synchronize()
runtime.cudaDeviceReset()  # culprit: reset-under-owner
try:
    x.cpu()
except RuntimeError:
    print("torch failed")
