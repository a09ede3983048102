// Each frame that fails to decode skips the destroy of its context.
// Build: -g -O2 -lcuda
#include <cuda.h>
#include <stdexcept>

static void decode(int frame) {
  CUcontext context;
  cuCtxCreate(&context, nullptr, 0, 0);  // culprit: context-leak
  cuCtxPopCurrent(nullptr);
  if (frame % 2) throw std::runtime_error("bad frame");
  cuCtxDestroy(context);
}

int main() {
  cuInit(0);
  for (int frame = 0; frame < 10; frame++) try {
      decode(frame);
    } catch (const std::runtime_error &) {
    }
}
