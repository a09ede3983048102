// Build: -g -cudart shared
// An allocator retries with less and succeeds, and a later launch's check finds the first refusal. After NVIDIA/cub#47.
#include <cstdio>
#include <cuda_runtime.h>

__global__ void step() {}

static void *allocate(size_t most, size_t least) {
    void *memory = nullptr;
    if (cudaMalloc(&memory, most) == cudaSuccess) return memory;  // culprit: leftover-error
    cudaMalloc(&memory, least);
    return memory;
}

int main() {
    void *memory = allocate(1ull << 42, 1 << 20);
    step<<<1, 1>>>();
    if (cudaError_t error = cudaPeekAtLastError()) return std::printf("step: %s\n", cudaGetErrorString(error)), 1;
    cudaFree(memory);
}
