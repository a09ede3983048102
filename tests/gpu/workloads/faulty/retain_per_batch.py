"""A loader retains the primary for each batch, and never releases it."""
import torch
from cuda.bindings import driver

for _ in range(8):
    torch.ones(9, device="cuda")
    driver.cuDevicePrimaryCtxRetain(0)  # culprit: context-leak
