"""The program asks the runtime for blocking syncs, after CuPy has started."""
import cupy
from cuda.bindings import runtime

x = cupy.ones(9)
runtime.cudaSetDeviceFlags(runtime.cudaDeviceScheduleBlockingSync)  # culprit: flags-changed
print(x.sum().item())
