// Build: -g
// Two worker threads compute at once, and one of them in a context of its own.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <thread>

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

static void work() {
    for (int round = 0; round < 100; round++) {
        spin<<<1, 1>>>(10000000);
        cudaStreamSynchronize(0);
    }
}

int main() {
    cudaFree(0);
    auto create = (int (*)(CUcontext *, unsigned, int))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxCreate_v2");
    CUcontext own;
    if (create(&own, 0, 0)) return 2;  // culprit: contexts-take-turns
    std::thread other(work);
    work();
    other.join();
}
