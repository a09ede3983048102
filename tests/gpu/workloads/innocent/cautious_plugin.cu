// A plug-in asks forgiveness: it tries calls that may fail, and copes with each answer.
// Build: -g -shared -Xcompiler -fPIC -lcuda
#include <cuda.h>
#include <cstdio>
#include <thread>

static void work() {
  CUcontext primary;
  CUdeviceptr buffer;
  CUmemorytype type;
  size_t unused, bytes = size_t{1} << 44;
  if (cuMemGetInfo(&unused, &unused) != CUDA_SUCCESS) {
    cuDevicePrimaryCtxRetain(&primary, 0);
    cuCtxPushCurrent(primary);
  }
  while (cuMemAlloc(&buffer, bytes) == CUDA_ERROR_OUT_OF_MEMORY) bytes >>= 20;
  std::printf("%d\n", cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(&type)));
  cuMemFree(buffer);
  cuCtxPopCurrent(nullptr);
  cuDevicePrimaryCtxRelease(0);
}

extern "C" void process() {
  for (int turn = 0; turn < 3; turn++) std::thread(work).join();
}
