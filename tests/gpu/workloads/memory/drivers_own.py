"""Makes the driver take memory for itself in each way, and uses pools inside a capture and across a reset."""
import ctypes as C
import time

from driver import check, cu, make

MIB = 1 << 20


def size(count):
    return C.c_size_t(count)


def pause():
    time.sleep(0.1)


check(cu.cuInit(0))
check(cu.cuCtxSetCurrent(make(cu.cuDevicePrimaryCtxRetain, 0)))
stream = make(cu.cuStreamCreate, 1)
pool = make(cu.cuMemPoolCreate, (C.c_int * 22)(1, 0, 1, 0))
make(cu.cuMemAllocFromPoolAsync, size(64 * MIB), pool, stream)
check(cu.cuStreamSynchronize(stream))
check(cu.cuDevicePrimaryCtxReset_v2(0))
check(cu.cuCtxSetCurrent(make(cu.cuDevicePrimaryCtxRetain, 0)))
stream = make(cu.cuStreamCreate, 1)
pause()
small = [make(cu.cuMemAlloc_v2, size(count)) for count in [512] * 100 + [MIB + 1] * 20 + [5 * MIB + 7] * 20]
for buffer in small[100::3]:
    check(cu.cuMemFree_v2(buffer))
check(cu.cuMemFreeAsync(make(cu.cuMemAllocAsync, size(1000 * MIB), stream), stream))
check(cu.cuStreamSynchronize(stream))
make(cu.cuMemAllocAsync, size(MIB), stream)
check(cu.cuStreamBeginCapture_v2(stream, 0))
check(cu.cuMemFreeAsync(make(cu.cuMemAllocAsync, size(512 * MIB), stream), stream))
graph = C.c_void_p()
check(cu.cuStreamEndCapture(stream, C.byref(graph)))
pause()
check(cu.cuGraphLaunch(make(cu.cuGraphInstantiateWithFlags, graph, C.c_uint64(0)), stream))
check(cu.cuStreamSynchronize(stream))
pause()
make(cu.cuArrayCreate_v2, (C.c_size_t * 3)(8192, 8192, 0x20 | 1 << 32))
pause()
streams = [make(cu.cuStreamCreate, 1) for _ in range(200)]
pause()
check(cu.cuCtxSetLimit(0, size(4096)))
pause()
