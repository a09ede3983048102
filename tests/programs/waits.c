// Hangs behind a kernel that it has launched from another line before, and says "ready" meanwhile.
#include "cuda.h"
#include <pthread.h>
#include <unistd.h>

static void *sleeper;

static void run(int milliseconds) { cuLaunchKernel(sleeper, milliseconds, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL); }

static void *announce(void *unused) {
  usleep(200000);
  puts("ready"), fflush(stdout);
  return NULL;
}

int main(void) {
  pthread_t thread;
  if (cudaSetDevice(0)) return 1;
  sleeper = load("sleep");
  run(0);
  cuCtxSynchronize();
  run(60000);  // blocks
  pthread_create(&thread, NULL, announce, NULL);
  cuCtxSynchronize();  // waits
}
