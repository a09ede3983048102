// Each thread launches one kernel from many lines, by paths that differ only far from the driver. Its order is a habit,
// with seeded lapses. Thread N then hangs behind a launch from the line marked N, and "ready" is printed.
#define _GNU_SOURCE
#include "cuda.h"
#include "handshake.h"
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { LINES = 20, MANY_KERNELS = 9000 };

static void *sleeper;
static pthread_barrier_t hanging;

static void deep(int depth, void *stream, int milliseconds) {
  if (depth) deep(depth - 1, stream, milliseconds);
  else cuLaunchKernel(sleeper, milliseconds, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static void run(int line, void *stream, int milliseconds) {
  if (line == 0) deep(12, stream, milliseconds);  // 0
  if (line == 1) deep(12, stream, milliseconds);  // 1
  if (line == 2) deep(12, stream, milliseconds);  // 2
  if (line == 3) deep(12, stream, milliseconds);  // 3
  if (line == 4) deep(12, stream, milliseconds);  // 4
  if (line == 5) deep(12, stream, milliseconds);  // 5
  if (line == 6) deep(12, stream, milliseconds);  // 6
  if (line == 7) deep(12, stream, milliseconds);  // 7
  if (line == 8) deep(12, stream, milliseconds);  // 8
  if (line == 9) deep(12, stream, milliseconds);  // 9
  if (line == 10) deep(12, stream, milliseconds);  // 10
  if (line == 11) deep(12, stream, milliseconds);  // 11
  if (line == 12) deep(12, stream, milliseconds);  // 12
  if (line == 13) deep(12, stream, milliseconds);  // 13
  if (line == 14) deep(12, stream, milliseconds);  // 14
  if (line == 15) deep(12, stream, milliseconds);  // 15
  if (line == 16) deep(12, stream, milliseconds);  // 16
  if (line == 17) deep(12, stream, milliseconds);  // 17
  if (line == 18) deep(12, stream, milliseconds);  // 18
  if (line == 19) deep(12, stream, milliseconds);  // 19
}

static void *work(void *number) {
  unsigned own = (long)number, seed = own, lines = own < 8 ? 8 : LINES;
  void *stream;
  pthread_setname_np(pthread_self(), (char[]){'a' + own, 0});
  cudaSetDevice(0), cuStreamCreate(&stream, 1);
  for (int at = 0; own == 0 && at < MANY_KERNELS; at++) launch(load("nop"));
  for (int turn = 0, last = 200 + own % 3; turn <= last; turn++) {
    if (turn == last) cuStreamSynchronize(stream), pthread_barrier_wait(&hanging);
    run(turn == last ? own : (rand_r(&seed) % 8 ? turn : rand_r(&seed)) % lines, stream, turn == last ? 60000 : 0);
  }
  standin_will_wait();
  cuStreamSynchronize(stream);
  return NULL;
}

int main(void) {
  pthread_t thread;
  if (cudaSetDevice(0)) return 1;
  sleeper = load("sleep");
  pthread_barrier_init(&hanging, NULL, LINES);
  for (long number = 0; number < LINES; number++) pthread_create(&thread, NULL, work, (void *)number);
  standin_ready_after_waiters(LINES);
  pause();
}
