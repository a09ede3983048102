"""A legacy reset while JAX holds an array. The process ends before anything fails."""
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import driver
import jax.numpy as jnp

x = jnp.ones(1 << 20).block_until_ready()
driver.check(driver.cu.cuDevicePrimaryCtxReset(0))  # culprit: reset-under-owner
os._exit(0)
