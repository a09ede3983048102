"""A legacy reset while JAX holds an array. The process ends before anything fails."""
import os
import time

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import driver
import jax.numpy as jnp

x = jnp.ones(1 << 20).block_until_ready()
time.sleep(1)  # JAX's own threads would crash if they were still at work
driver.check(driver.cu.cuDevicePrimaryCtxReset(0))  # culprit: reset-under-owner
os._exit(0)
