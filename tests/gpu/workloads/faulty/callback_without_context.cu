// A decoder's callback thread copies a frame with the driver, and nothing made a context current there.
// Build: -g -lcuda
#include <cuda.h>
#include <cstdio>
#include <thread>

int main() {
  void *frame;
  cudaMalloc(&frame, 64);
  std::thread([&] {
    char copy[64];
    std::printf("%d\n", cuMemcpyDtoH(copy, reinterpret_cast<CUdeviceptr>(frame), 64));  // culprit: no-current-context
  }).join();
}
