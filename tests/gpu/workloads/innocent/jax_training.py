"""JAX compiles and runs a gradient step."""
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
import jax.numpy as jnp

step = jax.jit(lambda w: w - 0.1 * jax.grad(lambda w: ((w @ w) ** 2).mean())(w))
w = jnp.eye(32)
for _ in range(20):
    w = step(w)
print(f"{float(w.sum()):.2f}")
