"""cuda.core shares the primary with CuPy's asynchronous pool."""
import cupy
from cuda.core import Device

cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)
device = Device(0)
device.set_current()
stream = device.create_stream()
with cupy.cuda.Stream(non_blocking=True):
    print(cupy.arange(100).sum().item())
stream.sync()
stream.close()
