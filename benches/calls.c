// Times single driver calls, and prints "name nanoseconds" for each: the best of many rounds.
// With "idle" it only starts CUDA. With "storm THREADS PAIRS" it makes that many push and pop pairs in all,
// and with "events COUNT" that many recorded calls, slowly enough for a reader to keep up.
#include "cuda.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void *primary;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

#define TIME(name, count, work)                        \
  do {                                                 \
    double best = 1e18;                                \
    for (int round = 0; round < 30; round++) {         \
      double start = now();                            \
      for (int at = 0; at < count; at++) work;         \
      double each = (now() - start) / count;           \
      best = each < best ? each : best;                \
      cuCtxSynchronize();                              \
    }                                                  \
    printf("%s %.1f\n", name, best);                   \
  } while (0)

static void *storm(void *pairs) {
  for (long at = 0; at < (long)pairs; at++) cuCtxPushCurrent_v2(primary), cuCtxPopCurrent_v2(NULL);
  return NULL;
}

int main(int count, char **arguments) {
  const char *mode = count > 1 ? arguments[1] : "time";
  void *out;
  if (cuInit(0)) return 1;
  if (!strcmp(mode, "idle")) return 0;
  if (cuDevicePrimaryCtxRetain(&primary, 0) || cuCtxSetCurrent(primary)) return 1;
  if (!strcmp(mode, "storm")) {
    int threads = atoi(arguments[2]);
    pthread_t *all = calloc(threads, sizeof *all);
    for (int at = 0; at < threads; at++) pthread_create(all + at, NULL, storm, (void *)(atol(arguments[3]) / threads));
    for (int at = 0; at < threads; at++) pthread_join(all[at], NULL);
  } else if (!strcmp(mode, "events")) {
    for (long at = 0; at < atol(arguments[2]) / 2; at++) {
      cuEventCreate(&out, 0), cuEventDestroy_v2(out);
      if (at % 1000 == 0) usleep(1500);
    }
  } else {
    void *kernel = load("nop");
    TIME("get", 20000, cuCtxGetCurrent(&out));
    TIME("set", 20000, cuCtxSetCurrent(primary));
    TIME("pair", 20000, (cuCtxPushCurrent_v2(primary), cuCtxPopCurrent_v2(&out)));
    TIME("launch", 500, launch(kernel));
  }
}
