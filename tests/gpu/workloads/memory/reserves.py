"""Reserves over 4 GiB through one allocator, gives some back, and prints the framework's own figures: reserved, used.

usage: reserves.py native|expandable|async|cupy|jax
"""
import os
import sys

sizes = [300 << 20] * 16 + [5 << 20] * 40 + [1000] * 100
settings = {"native": "", "expandable": "expandable_segments:True", "async": "backend:cudaMallocAsync"}
if sys.argv[1] in settings:
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = settings[sys.argv[1]]
    import torch

    kept = [torch.zeros(size, dtype=torch.uint8, device="cuda") for size in [1 << 30, *sizes]][1:]
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    del kept[::2]
    torch.cuda.synchronize()
    print("torch", torch.cuda.memory_reserved(), torch.cuda.memory_allocated())
elif sys.argv[1] == "cupy":
    import cupy

    kept = [cupy.zeros(size, "uint8") for size in sizes][::2]
    pool = cupy.get_default_memory_pool()
    print("cupy", pool.total_bytes(), pool.used_bytes())
else:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    kept = [jax.numpy.zeros(size, "uint8").block_until_ready() for size in sizes][::2]
    stats = jax.devices()[0].memory_stats()
    print("jax", stats["pool_bytes"], stats["bytes_in_use"])
