"""JAX's array interface names no stream, so CuPy reads a result that JAX has yet to compute."""
import os
import sys

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import cupy
import jax

FIXED = "fixed" in sys.argv
slow = jax.jit(lambda m, value: jax.lax.fori_loop(0, 20, lambda _, m: m @ m, m, unroll=True)[0] * value)
ballast, kept = jax.numpy.eye(8192), []
for value in (1.0, 3.0):  # the first turn compiles
    kept.append(slow(ballast, value))  # first
    if FIXED:
        kept[-1].block_until_ready()
    doubled = cupy.asarray(kept[-1]) * 2  # second
    cupy.cuda.Device().synchronize()
print("expected 6, got", doubled.get()[0])
