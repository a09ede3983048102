"""A launch waits for the lock of a free, which waits for eight seconds of a host function."""
import ctypes as C
import os
import threading
import time

import cupy
import driver
import torch

x, side = torch.ones(8, device="cuda"), cupy.cuda.Stream(non_blocking=True)
x.add_(1).sum().item()


def tidy():
    driver.cu.cuCtxSetCurrent(driver.retain_primary())
    driver.cu.cuMemFree_v2(driver.allocate(8 << 20))  # waits


driver.cu.cuLaunchHostFunc(C.c_void_p(side.ptr), C.CDLL(None).sleep, C.c_void_p(8))  # blocks
threading.Thread(target=tidy, name="tidy").start()
time.sleep(0.3)
threading.Timer(0.5, lambda: print(os.getpid(), flush=True)).start()
x.add_(1)  # waits
