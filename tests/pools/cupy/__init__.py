"""A stand-in for CuPy: the public names of its memory pool, on the stand-in driver."""

from cupy import cuda  # isort: skip
import cupy.version  # noqa: F401

_default_pool = cuda.MemoryPool()
cuda.set_allocator(_default_pool.malloc)


def get_default_memory_pool():
    return _default_pool


def empty(size):
    cuda.memory.start()
    return cuda.memory.alloc(size)
