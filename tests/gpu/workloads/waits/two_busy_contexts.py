"""A plug-in keeps a context of its own busy, so each of PyTorch's launches waits for its turn."""
import ctypes as C
import statistics
import threading
import time

import driver
import torch

SPIN = b""".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry spin() { .reg .u64 now, end; .reg .pred early;
mov.u64 now, %globaltimer; add.u64 end, now, 20000000;
AGAIN: mov.u64 now, %globaltimer; setp.lt.u64 early, now, end; @early bra AGAIN; ret; }"""


def plugin():
    context = driver.create_context()  # culprit: contexts-take-turns
    module = driver.make(driver.cu.cuModuleLoadData, C.c_char_p(SPIN))
    spin = driver.make(driver.cu.cuModuleGetFunction, module, b"spin")
    while not done.is_set():
        driver.launch(spin)
    driver.check(driver.cu.cuCtxDestroy_v2(context))


def latency(seconds):
    times, end = [], time.time() + seconds
    while time.time() < end:
        began = time.perf_counter()
        x.sum().item()
        times.append(time.perf_counter() - began)
    return round(statistics.median(times) * 1e6)


x, done = torch.ones(8, device="cuda"), threading.Event()
print("alone, us:", latency(1))
threading.Thread(target=plugin, name="plugin").start()
print("beside the plug-in, us:", (time.sleep(1), latency(3))[1])
done.set()
