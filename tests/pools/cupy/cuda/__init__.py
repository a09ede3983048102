from cupy.cuda import memory
from cupy.cuda.memory import MemoryPool, get_allocator, get_device_id, set_allocator

__all__ = ["MemoryPool", "get_allocator", "get_device_id", "memory", "set_allocator"]
