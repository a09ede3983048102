"""A video decoder changes the scheduling flags of the primary context under PyTorch. No call fails."""
import ctypes as C

import driver
import torch

BLOCKING_SYNC = 4


def flags():
    value, active = C.c_uint(), C.c_int()
    driver.check(driver.cu.cuDevicePrimaryCtxGetState(0, C.byref(value), C.byref(active)))
    return value.value


def decode():
    driver.check(driver.cu.cuDevicePrimaryCtxSetFlags_v2(0, BLOCKING_SYNC))  # culprit: flags-changed
    driver.check(driver.cu.cuCtxPushCurrent_v2(driver.retain_primary()))
    driver.check(driver.cu.cuMemFree_v2(driver.allocate(1 << 20)))
    driver.make(driver.cu.cuCtxPopCurrent_v2)
    driver.check(driver.cu.cuDevicePrimaryCtxRelease_v2(0))


x = torch.ones(9, device="cuda")
print("before: flags", flags(), "sum", x.sum().item())
decode()
print("after: flags", flags(), "sum", x.sum().item())
