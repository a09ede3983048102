"""Tasks on a pool each create a context, use it and destroy it, while PyTorch works on the main thread."""
from concurrent.futures import ThreadPoolExecutor

import driver
import torch


def task(_number):
    context = driver.create_context()
    driver.allocate(1 << 20)
    driver.launch(driver.load_kernel())
    driver.check(driver.cu.cuCtxDestroy_v2(context))


x = torch.ones(8, device="cuda")
with ThreadPoolExecutor(2) as pool:
    for _ in pool.map(task, range(6)):
        x += 1
print(x.sum().item())
