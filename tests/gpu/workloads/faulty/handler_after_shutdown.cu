// An exit handler that was registered before CUDA started frees a buffer with the driver.
// Build: -g -lcuda
#include <cuda.h>
#include <cstdio>
#include <cstdlib>

static CUdeviceptr cache;

static void tidy() {
  std::printf("%d\n", cuMemFree(cache));  // culprit: late-teardown
}

int main() {
  CUcontext primary;
  std::atexit(tidy);
  cuInit(0);
  cuDevicePrimaryCtxRetain(&primary, 0);
  cuCtxSetCurrent(primary);
  cuMemAlloc(&cache, 64);
}
