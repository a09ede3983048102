"""A stand-in for JAX, which takes one large block at its first array and counts what is in use of it."""

import atexit  # noqa: F401
import ctypes
from types import SimpleNamespace

from jax._src import xla_bridge

stats = {"bytes_in_use": 0, "peak_bytes_in_use": 0, "pool_bytes": 60 << 30}


def local_devices():
    assert xla_bridge.is_started, "asking for the devices would have started the backend"
    return [SimpleNamespace(platform="gpu", local_hardware_id=0, memory_stats=lambda: stats)]


def ones(size):
    if not xla_bridge.is_started:
        driver = ctypes.CDLL("libcuda.so.1")
        handle = ctypes.c_void_p()
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
        driver.cuCtxSetCurrent(handle)
        driver.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(stats["pool_bytes"]))
        xla_bridge.is_started = True
    stats["bytes_in_use"] += size
    stats["peak_bytes_in_use"] += size
