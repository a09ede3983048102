"""A monitoring thread asks the driver for free memory, beside PyTorch, with no context."""
from concurrent.futures import ThreadPoolExecutor

import torch
from cuda.bindings import driver


def free_memory():
    return driver.cuMemGetInfo()[0].name  # culprit: no-current-context


torch.ones(9, device="cuda")
with ThreadPoolExecutor(1) as pool:
    print(pool.submit(free_memory).result())
