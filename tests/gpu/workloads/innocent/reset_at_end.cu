// The usual sample: a stripped program with a static runtime that resets the device last of all.
// Build: -O2 -Xlinker -s
#include <cstdio>

__global__ void fill(int *numbers) { numbers[threadIdx.x] = 7; }

int main() {
  int *numbers, first;
  cudaMalloc(&numbers, 1024);
  fill<<<1, 32>>>(numbers);
  cudaMemcpy(&first, numbers, sizeof first, cudaMemcpyDeviceToHost);
  std::printf("%d\n", first);
  cudaDeviceReset();
}
