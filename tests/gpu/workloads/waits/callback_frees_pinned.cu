// Build: -g
// A stream callback frees each staging buffer; the driver refuses calls from there, so pinned memory leaks unseen.
#include <cstdio>
#include <cuda_runtime.h>

static cudaError_t answer = cudaSuccess;

static void CUDART_CB release(void *staging) {
    answer = cudaFreeHost(staging);  // culprit: call-in-callback
}

int main() {
    const size_t size = 1 << 20;
    void *indices, *staged[8];
    cudaStream_t stream;
    if (cudaMalloc(&indices, size) || cudaStreamCreate(&stream)) return 2;
    for (void *&staging : staged) {
        if (cudaMallocHost(&staging, size)) return 2;
        cudaMemcpyAsync(indices, staging, size, cudaMemcpyHostToDevice, stream);
        cudaLaunchHostFunc(stream, release, staging);
        cudaStreamSynchronize(stream);
    }
    int leaked = 0;
    for (void *staging : staged) {
        cudaPointerAttributes about{};
        leaked += !cudaPointerGetAttributes(&about, staging) && about.type == cudaMemoryTypeHost;
    }
    std::printf("%d of 8 buffers are still pinned; the callback got %s\n", leaked, cudaGetErrorName(answer));
    cudaStreamDestroy(stream);
    cudaFree(indices);
}
