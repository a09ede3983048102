// A batch program resets the device after each job, rather than freeing what the job had.
// Build: -g -cudart shared
#include <cstdio>

__global__ void store(int *to, int value) { *to = value; }

int main() {
  for (int job = 0; job < 4; job++) {
    int *cell, result;
    cudaStream_t stream;
    cudaMalloc(&cell, sizeof *cell);
    cudaStreamCreate(&stream);
    store<<<1, 1, 0, stream>>>(cell, job);
    cudaMemcpy(&result, cell, sizeof result, cudaMemcpyDeviceToHost);
    std::printf("%d\n", result);
    cudaDeviceReset();
  }
}
