import ctypes
import threading
import weakref
from types import SimpleNamespace

_driver = ctypes.CDLL("libcuda.so.1")
_thread = threading.local()
_allocator = None


def start():
    if not hasattr(_thread, "context"):
        _thread.context = ctypes.c_void_p()
        _driver.cuInit(0)
        _driver.cuDevicePrimaryCtxRetain(ctypes.byref(_thread.context), 0)
        _driver.cuCtxSetCurrent(_thread.context)


def get_device_id():
    return 0


def set_allocator(allocator=None):
    global _allocator
    _allocator = allocator


def get_allocator():
    return _allocator


def alloc(size):
    return _allocator(size)


class PooledMemory:
    def __init__(self, part, address, size):
        self.pool = weakref.ref(part)
        self.ptr = address
        self.size = size
        self.device_id = 0

    def __del__(self):
        if part := self.pool():
            part.used -= self.size
            part.free.append((self.ptr, self.size))


class DevicePart:
    def __init__(self):
        self.used = self.total = 0
        self.free = []

    def used_bytes(self):
        return self.used

    def total_bytes(self):
        return self.total


class MemoryPool:
    def __init__(self):
        self.part = DevicePart()
        self.limit = 1 << 60

    def used_bytes(self):
        return self.part.used_bytes()

    def total_bytes(self):
        return self.part.total_bytes()

    def malloc(self, size):
        start()
        part = self.part
        block = next((block for block in part.free if block[1] == size), None)
        if block:
            part.free.remove(block)
        else:
            address = ctypes.c_uint64()
            if part.total + size > self.limit or _driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)):
                raise MemoryError(size)
            part.total += size
            block = (address.value, size)
        part.used += size
        return SimpleNamespace(mem=PooledMemory(part, *block))
