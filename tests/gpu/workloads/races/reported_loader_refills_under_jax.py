"""A loader lends its buffer to JAX through DLPack, and refills it while JAX's step has yet to read it.

After https://github.com/NVIDIA/DALI/issues/5617
"""
import os
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import cupy
import jax
import jax.dlpack

FIXED = "fixed" in sys.argv
step = jax.jit(lambda m, batch: jax.lax.fori_loop(0, 20, lambda _, m: m @ m, m, unroll=True)[0] * batch)
weights, results = jax.numpy.eye(4096), []
with cupy.cuda.Stream(non_blocking=True) as loader:
    slot = cupy.empty(4096, "f")
    for turn in range(4):
        slot.fill(turn + 1)  # second
        batch = jax.dlpack.from_dlpack(slot)
        results.append(step(weights, batch))  # first
        if FIXED or turn == 0:  # the first turn compiles
            results[-1].block_until_ready()
    loader.synchronize()
print("expected [1.0, 2.0, 3.0, 4.0], got", [jax.device_get(result)[0].item() for result in results])
