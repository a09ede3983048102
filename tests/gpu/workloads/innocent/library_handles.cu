// A plug-in makes and destroys cuBLAS handles on threads of its own, beside CuPy.
// Build: -g -shared -Xcompiler -fPIC -cudart shared -lcublas
#include <cublas_v2.h>
#include <thread>

static void work() {
  cublasHandle_t handle;
  float *values, sum;
  cublasCreate(&handle);
  cudaMalloc(&values, 1024);
  cudaMemset(values, 0, 1024);
  cublasSasum(handle, 256, values, 1, &sum);
  cudaFree(values);
  cublasDestroy(handle);
}

extern "C" void process() {
  for (int turn = 0; turn < 4; turn++) std::thread(work).join();
}
