// A plug-in returns early on one path, between its push and its pop, and CuPy is left in its context.
// Build: -g -shared -Xcompiler -fPIC -lcuda
#include <cuda.h>

static void filter(CUcontext own, bool empty) {
  cuCtxPushCurrent(own);  // culprit: unbalanced-stack
  if (empty) return;
  cuCtxSynchronize();
  cuCtxPopCurrent(nullptr);
}

extern "C" void process() {
  CUcontext own;
  cuCtxCreate(&own, nullptr, 0, 0);
  cuCtxPopCurrent(nullptr);
  for (int frame = 0; frame < 1000; frame++) filter(own, frame == 999);
}
