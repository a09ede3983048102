"""One array goes from PyTorch through JAX and CuPy, and is freed by the last of them."""
import os
import time

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import cupy
import jax
import torch

for _ in range(3):
    x = cupy.from_dlpack(jax.numpy.from_dlpack(torch.ones(1 << 10, device="cuda")) + 1)
    print(torch.from_dlpack(x * 2).sum().item())

# If Python exits while the array is alive or being freed, the process sometimes aborts, with ctxtop or without.
del x
time.sleep(1)
