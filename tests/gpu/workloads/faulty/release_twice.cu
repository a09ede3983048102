// A copied wrapper releases the primary twice, under the runtime's buffer.
// Build: -g -lcuda
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>

struct Primary {
  CUcontext context;
  Primary() { cuDevicePrimaryCtxRetain(&context, 0); }
  ~Primary() { cuDevicePrimaryCtxRelease(0); }  // culprit: over-release
};

static void use(Primary copy) {}

int main() {
  int *numbers, first;
  cudaMalloc(&numbers, 1 << 20);
  {
    Primary primary;
    use(primary);
  }
  std::printf("%d\n", cudaMemcpy(&first, numbers, sizeof first, cudaMemcpyDeviceToHost));
}
