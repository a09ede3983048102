"""A plug-in sets its own context and then the earlier one again, beside PyTorch."""
import ctypes

import driver
import torch

x = torch.ones(9, device="cuda")
saved = ctypes.c_void_p(driver.current())
private = driver.create_context()
kernel = driver.load_kernel()
driver.make(driver.cu.cuCtxPopCurrent_v2)
for _ in range(3):
    driver.check(driver.cu.cuCtxSetCurrent(private))
    driver.launch(kernel)
    driver.check(driver.cu.cuCtxSetCurrent(saved))
    x = x + torch.ones(9, device="cuda")
driver.check(driver.cu.cuCtxDestroy_v2(private))
print(x.sum().item())
