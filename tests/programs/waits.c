// Hangs behind a kernel that it has launched from another line before, and says "ready" meanwhile.
#include "cuda.h"
#include "handshake.h"

static void *sleeper;

static void run(int milliseconds) { cuLaunchKernel(sleeper, milliseconds, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL); }

int main(void) {
  if (cudaSetDevice(0)) return 1;
  sleeper = load("sleep");
  run(0);
  cuCtxSynchronize();
  run(60000);  // blocks
  standin_ready_after_waiters(1);
  standin_will_wait();
  cuCtxSynchronize();  // waits
}
