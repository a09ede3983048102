// A plug-in with a static runtime resets the device when it closes, under CuPy.
// Build: -g -shared -Xcompiler -fPIC
#include <cuda_runtime.h>

extern "C" void process() {
  void *scratch;
  cudaMalloc(&scratch, 1 << 20);
  cudaFree(scratch);
  cudaDeviceReset();  // culprit: reset-under-owner
}
