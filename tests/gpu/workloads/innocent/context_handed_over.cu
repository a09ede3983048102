// One context floats between threads, each of which pushes and pops it, as a video decoder's does.
// Build: -g -lcuda
#include <cuda.h>
#include <cstdio>
#include <thread>

int main() {
  CUcontext context;
  CUdeviceptr frame;
  cuInit(0);
  cuCtxCreate(&context, nullptr, 0, 0);
  cuMemAlloc(&frame, 1 << 20);
  cuCtxPopCurrent(nullptr);
  for (int turn = 0; turn < 6; turn++)
    std::thread([&] {
      cuCtxPushCurrent(context);
      std::printf("%d\n", cuMemsetD8(frame, turn, 1 << 20));
      cuCtxPopCurrent(nullptr);
    }).join();
  return cuCtxDestroy(context);
}
