// A global built before CUDA starts is destroyed after CUDA has stopped.
// Build: -g -cudart shared -lcuda
#include <cstdio>
#include <cuda.h>
#include <cuda_runtime.h>

struct Pool {
  void *first = nullptr, *second = nullptr;
  ~Pool() {
    std::printf("cudaFree: %s\n", cudaGetErrorString(cudaFree(first)));  // culprit: late-teardown
    std::printf("cuMemFree: %d\n", cuMemFree(reinterpret_cast<CUdeviceptr>(second)));  // culprit: late-teardown
  }
} pool;

int main() {
  cudaMalloc(&pool.first, 1 << 20);
  cudaMalloc(&pool.second, 1 << 20);
}
