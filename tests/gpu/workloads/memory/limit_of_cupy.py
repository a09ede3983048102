"""CuPy stops at the limit of a pool that the program has made itself.

Run with: --tensors
"""
import cupy

cupy.ones(4).sum()
pool = cupy.cuda.MemoryPool()
pool.set_limit(size=1 << 30)
cupy.cuda.set_allocator(pool.malloc)
cupy.empty(900 << 20, "uint8")
tiles = [cupy.empty(100 << 20, "uint8") for _ in range(9)]  # culprit: out-of-memory cupy live-tensors
mosaic = cupy.concatenate(tiles)
