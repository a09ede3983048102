// Programs that must not be harmed by being watched, and that test what is recorded. usage: conduct NAME [N]
#define _GNU_SOURCE
#include "cuda.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *primary, *out;
static long number;
static pthread_barrier_t barrier;

static void await_line(void) { puts("ready"), fflush(stdout), getchar(); }
static void on_signal(int signal) { _exit(40); }
static void allocate(void) { cuMemAlloc_v2(&out, 64); }
static void last_words(void *unused) { cuCtxPushCurrent_v2(primary), cuMemAlloc_v2(&out, 1 << 20), cuCtxPopCurrent_v2(NULL); }

static void *with_destructor(void *unused) {
  pthread_key_t key;
  pthread_key_create(&key, last_words);
  return (void *)(long)(pthread_setspecific(key, &key) + cuCtxGetCurrent(&out));
}

static void *storm(void *unused) {
  for (long pair = 0; pair < number; pair++) cuCtxPushCurrent_v2(primary), cuCtxPopCurrent_v2(NULL);
  cuCtxPushCurrent_v2(primary);
  pthread_barrier_wait(&barrier);
  return (void *)(long)pause();
}

// Busy enough for the agent to keep its state at hand. The next thread gets the same stack and thread pointer.
static void *busy_and_brief(void *last) {
  for (int call = 0; call < 600; call++) cuCtxGetCurrent(&out);
  cuCtxSetCurrent(primary), allocate();
  if (last) pthread_barrier_wait(&barrier), pause();
  return NULL;
}

static void start_threads(int count) {
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
  pthread_barrier_init(&barrier, NULL, count + 1);
  while (count--) pthread_create(&thread, &small, storm, NULL);
  pthread_barrier_wait(&barrier);
}

int main(int count, char **arguments) {
#define IS(name) (!strcmp(arguments[1], name))
  void *context, *green;
  number = count > 2 ? atol(arguments[2]) : 0;
  if (IS("late")) await_line();
  if (IS("fork-handler")) pthread_atfork(allocate, NULL, NULL);
  cuInit(0);
  cuDevicePrimaryCtxRetain(&primary, 0);
  cuCtxSetCurrent(primary);
  if (IS("arguments")) {
    double sum;
    int code = cuSumOfAll(&sum, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 0.5f, 0.25);
    printf("%d %d %f\n", code, errno, sum);
  } else if (IS("everything")) {
    size_t pitch;
    pthread_t thread;
    cuMemAlloc_v2(&out, 1), cuMemAllocPitch_v2(&out, &pitch, 100, 4, 4), cuMemAllocManaged(&out, 20, 1);
    cuMemAllocAsync(&out, 300, NULL), cuMemCreate(&out, 4000, &(Properties){.location = 1}, 0), cuMemAllocHost_v2(&out, 50000);
    cuMemAllocAsync(&out, 7, NULL), cuMemFreeAsync(out, NULL), cuMemCreate(&out, 9, &(Properties){.location = 1}, 0), cuMemRelease(out);
    cuGreenCtxCreate(&green, NULL, 0, 0), cuCtxFromGreenCtx(&context, green), cuCtxPushCurrent_v2(context);
    void *kernel = load("nop");
    cuCtxPopCurrent_v2(NULL), cuGreenCtxDestroy(green), launch(kernel), load("missing");
    cuCtxCreate_v2(&context, 0, 1), cuCtxAttach(&out, 0), cuCtxDetach(context), cuCtxSynchronize(), cuCtxDetach(context);
    pthread_create(&thread, NULL, with_destructor, NULL), pthread_join(thread, NULL);
    standin_hidden_push(primary), cuCtxPopCurrent_v2(NULL), cuCtxSetCurrent(NULL), standin_hidden_push(primary), cuMemAlloc_v2(&out, 0);
  } else if (IS("die")) {
    cuCtxCreate_v2(&context, 0, 0), cuCtxPushCurrent_v2(primary), raise(number);
  } else if (IS("storm") || IS("threads")) {
    start_threads(IS("storm") ? 64 : 2100);
  } else if (IS("relay")) {
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    for (long turn = 0; turn < number; turn++) pthread_create(&thread, NULL, busy_and_brief, NULL), pthread_join(thread, NULL);
    pthread_create(&thread, NULL, busy_and_brief, &thread), pthread_barrier_wait(&barrier);
  } else if (IS("flood")) {
    await_line();
    cuCtxCreate_v2(&context, 0, 0), cuDevicePrimaryCtxRetain(&out, 0), cuCtxPushCurrent_v2(primary);
    for (long turn = 0; turn < 100000; turn++) cuCtxSetCurrent(turn % 2 ? primary : context);
    await_line();
  } else if (IS("reset")) {
    cuDevicePrimaryCtxRetain(&out, 0), cuCtxCreate_v2(&context, 0, 0), cuCtxPushCurrent_v2(primary), cuMemAlloc_v2(&out, 64);
    await_line();
    cuMemsetD8_v2(out, 0, 1);
    if (number) cuDevicePrimaryCtxReset_v2(0), cuDevicePrimaryCtxRetain(&context, 0);  // culprit after-attach
    printf("%d\n", cuMemsetD8_v2(out, 0, 1));
    cuMemFree_v2(out);
    await_line();
  } else if (IS("fork-handler")) {
    if (!fork()) _exit(0);
  } else if (IS("write")) {
    static char block[1 << 20];
    pthread_t waiter;
    pthread_create(&waiter, NULL, (void *(*)(void *))pause, NULL);
    puts("ready"), fflush(stdout);
    fprintf(stderr, "%zd\n", write(1, block, sizeof block));
  } else if (IS("names")) {
    pthread_setname_np(pthread_self(), arguments[2]);
    pthread_t thread;
    pthread_create(&thread, NULL, (void *(*)(void *))cuCtxSynchronize, NULL), pthread_join(thread, NULL);
    cuCtxPopCurrent_v2(NULL), cuCtxSynchronize();
  } else {
    signal(SIGTERM, on_signal);
    await_line();
    for (long line = 0; line < number; line++) printf("line %ld: %d\n", line, cuCtxSynchronize());
    if (count > 3) fclose(fopen(arguments[3], "w"));
  }
  return 0;
}
