"""Two libraries pin the same host pool; the second's refusal is shrugged off, and an unrelated kernel reports it."""
import mmap

import cupy
import numpy
import torch

x = torch.ones(4, device="cuda") * 2
pool = numpy.frombuffer(mmap.mmap(-1, 4 << 20), "uint8")
cupy.cuda.runtime.hostRegister(pool.ctypes.data, pool.nbytes, 0)
status = torch.cuda.cudart().cudaHostRegister(pool.ctypes.data, pool.nbytes, 0)  # culprit: leftover-error
print(f"pinning again gave {int(status)}; the pool is pinned, so carrying on")
try:
    print("torch:", (x * 2).cpu().tolist())
except RuntimeError as error:
    print("torch:", str(error).splitlines()[0])
cupy.cuda.runtime.hostUnregister(pool.ctypes.data)
