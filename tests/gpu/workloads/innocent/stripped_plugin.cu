// A stripped plug-in with a static runtime and a kernel, which leaves its teardown to that runtime.
// Build: -O2 -Xlinker -s -shared -Xcompiler -fPIC
__global__ void fill(int *numbers) { numbers[threadIdx.x] = 7; }

extern "C" void process() {
  int *numbers;
  cudaMalloc(&numbers, 1024);
  fill<<<1, 32>>>(numbers);
  cudaFree(numbers);
}
