"""One tiny JAX array reserves three quarters of the card, and PyTorch runs out with nothing of its own allocated."""
import os

import jax.numpy
import torch

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "true"  # the default, in case this machine overrides it
tiny = jax.numpy.ones(4).block_until_ready()  # culprit: out-of-memory jax
free, total = torch.cuda.mem_get_info()
print(f"jax uses {tiny.nbytes} bytes, torch {torch.cuda.memory_reserved()}; {free >> 30} of {total >> 30} GiB are free")
try:
    activations = torch.empty(total // 2, dtype=torch.uint8, device="cuda")
    print("half of the card was there to be had")
except torch.OutOfMemoryError as error:
    print("torch:", str(error)[:160])
