// An innocent framework on the runtime. It is built once with the shared runtime and once with a static one.
#include "cuda.h"

static void *tensor, *kernel;

int framework_select(int device) { return cudaSetDevice(device); }

int framework_start(void) {
  int code = cudaMalloc(&tensor, 2 << 20);
  kernel = load("nop");
  return code;
}

int framework_read(void) { return cuMemsetD8_v2(tensor, 1, 8); }
int framework_run(void) { return launch(kernel) ?: cuCtxSynchronize(); }

// Allocates anew, and so does not notice if its tensor is gone.
int framework_grow(void) {
  void *more;
  return cudaMalloc(&more, 1 << 20);
}
int framework_queue(void *stream) { return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL); }
