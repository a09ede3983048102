// Keeps busy in one way until its input closes, checking its own results. Prints "ready", then "ok" or what went wrong.
// The main thread does the work, and is the one that an attach takes. usage: busy KIND [alone]
#define _GNU_SOURCE
#include "cuda.h"
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) if (!(condition)) puts("wrong: " #condition), exit(1)

static volatile int stop, signals;
static void *primary;

static void *await_end(void *idles) {
  sigset_t all;
  sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
  // An attach prefers a thread in poll to a running one, and that to one in epoll_wait.
  if (idles) CHECK(poll(&(struct pollfd){0, POLLIN}, 1, -1) == 1);
  int set = epoll_create1(0);
  struct epoll_event event = {EPOLLIN};
  epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
  while (epoll_wait(set, &event, 1, -1) != 1);
  stop = 1;
  return NULL;
}

static void allocate(void) {
  char *blocks[64];
  for (int at = 0; at < 64; at++) memset(blocks[at] = malloc(2000 + 977 * at), at, 64);
  for (int at = 0; at < 64; at++) {
    CHECK(blocks[at][63] == at);
    free(blocks[at]);
  }
}

static void reload(void) {
  void *library = dlopen("libframework.so", RTLD_NOW);
  CHECK(library && dlsym(library, "framework_start") && !dlclose(library));
}

// The sums live in vector registers, in the x87 stack and in the red zone, under a rounding mode of their own.
__attribute__((target_clones("avx512f", "avx2", "default"))) static double sums(int count) {
  typedef double Wide __attribute__((vector_size(64)));
  Wide wide = {0}, step = {.1, .2, .3, .4, .5, .6, .7, .8};
  long double extended = 0;
  volatile long below[8] = {0};
  for (int at = 0; at < count; at++) wide = wide * .999 + step, extended += .1L, below[at % 8] += at;
  return wide[0] + wide[3] + wide[7] + extended + below[5];
}

static void add(void) {
  static double first;
  static volatile int count = 200000;
  fesetround(FE_UPWARD);
  errno = EXDEV;
  double sum = sums(count);
  first = first ?: sum;
  CHECK(sum == first && *(volatile int *)&errno == EXDEV);
}

static void block(void) { char byte; CHECK(read(0, &byte, 1) == 0); }

static void await_events(void) {
  int set = epoll_create1(0);
  struct epoll_event event = {EPOLLIN};
  epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
  CHECK(epoll_wait(set, &event, 1, -1) == 1 && !close(set));
}

static void nap(void) {
  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  CHECK(!nanosleep(&(struct timespec){0, 20000000}, NULL));
  clock_gettime(CLOCK_MONOTONIC, &after);
  CHECK((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 20000000);
}

static void on_alarm(int signal) { for (volatile int spin = 0; spin < 20000; spin++); signals++; }

static void take_signals(void) {
  sigset_t blocked;
  if (!signals) signal(SIGALRM, on_alarm), setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  for (int before = signals; signals == before;) allocate();
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  CHECK(sigisemptyset(&blocked));
}

static void *visit(void *unused) {
  void *popped;
  CHECK(!cuCtxPushCurrent_v2(primary) && !cuCtxSynchronize() && !cuCtxPopCurrent_v2(&popped) && popped == primary);
  return NULL;
}

static void churn(void) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, visit, NULL) && !pthread_join(thread, NULL));
}

int main(int count, char **arguments) {
  struct { const char *name; void (*work)(void); } kinds[] = {
      {"malloc", allocate}, {"dlopen", reload}, {"sums", add}, {"read", block},
      {"epoll", await_events}, {"sleep", nap}, {"signals", take_signals}, {"threads", churn}}, *kind = kinds;
  while (strcmp(kind->name, arguments[1])) kind++;
  void *current;
  pthread_t waiter;
  cuInit(0), cuDevicePrimaryCtxRetain(&primary, 0), cuCtxSetCurrent(primary);
  // With no other thread, an attach has to take the one in epoll_wait.
  if (count < 3) pthread_create(&waiter, NULL, await_end, kind->work == await_events ? kind : NULL);
  puts("ready"), fflush(stdout);
  while (!stop) {
    kind->work();
    if (count > 2) stop = 1;
    CHECK(!cuCtxGetCurrent(&current) && current == primary);
  }
  CHECK(!cuDevicePrimaryCtxRelease_v2(0) && cuDevicePrimaryCtxRelease_v2(0));
  puts("ok");
}
