// Programs that put the agent into a tight spot. usage: hostile NAME [PLUG-IN...]
#define _GNU_SOURCE
#include "cuda.h"
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

int framework_start(void), framework_read(void);

static void *primary, *out;
static volatile int ticks;
static sigjmp_buf escape;

static void start(void) { cuInit(0), cuDevicePrimaryCtxRetain(&primary, 0), cuCtxSetCurrent(primary); }
static void await_line(void) { puts("ready"), fflush(stdout), getchar(); }
static void *idle(void *unused) { return NULL; }
static void *start_cancelled(void *unused) { pthread_cancel(pthread_self()), start(), pthread_testcancel(); return NULL; }
static void *visit(void *unused) { return (void *)(long)cuCtxSetCurrent(primary); }
static void tick(int signal) { cuCtxPushCurrent_v2(primary), cuCtxPopCurrent_v2(NULL), ticks++; }
static void jump(int signal) { siglongjmp(escape, 1); }

static void on_thread(void *(*work)(void *)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL), pthread_join(thread, NULL);
}

static void reset_and_read(void) {
  cuDevicePrimaryCtxReset_v2(0);  // culprit hostile
  cuDevicePrimaryCtxRetain(&out, 0);
  printf("%d\n", framework_read());
}

static void allocate_under_signals(void) {
  on_thread(idle), signal(SIGALRM, tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  while (ticks < 1500) {
    void *volatile block = malloc(5000 + rand() % 5000);
    free(block);
  }
  signal(SIGALRM, SIG_IGN);
}

static void fill_heap(void) {
  setbuf(stdout, NULL), setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20});
  for (size_t size = 1 << 20; size; size /= 2) while (malloc(size));
  for (size_t size = 8; size < 1100; size += 8) while (malloc(size));
}

int main(int count, char **arguments) {
#define IS(name) (!strcmp(arguments[1], name))
  if (IS("cancel")) on_thread(start_cancelled);
  if (IS("probe")) {
    printf("%d\n", cuInit(0)), fflush(stdout);
    if (!fork()) exit(printf("%d\n", cuInit(0)) < 0);
    return wait(NULL) < 0 || printf("%d\n", cuInit(0)) < 0;
  }
  start();
  if (IS("handler")) {
    allocate_under_signals();
  } else if (IS("heap")) {
    fill_heap(), cuCtxSetCurrent(NULL), cuDevicePrimaryCtxRelease_v2(0);
  } else if (IS("pointer")) {
    // The parent's driver would read it. The child's refuses first.
    void *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!fork()) _exit(cuLaunchKernelEx(forbidden, NULL, NULL, NULL));
    int status;
    wait(&status), printf("%d\n", status);
  } else if (IS("jump")) {
    signal(SIGSEGV, jump);
    if (!sigsetjmp(escape, 1)) cuCtxGetCurrent(NULL);
    framework_start(), reset_and_read();
  } else if (IS("flood") || IS("healthy-flood")) {
    if (IS("flood")) framework_start();
    await_line();
    for (int turn = 0; turn < 40000; turn++) cuMemAlloc_v2(&out, 64), cuMemFree_v2(out);
    await_line();
    if (IS("flood")) reset_and_read();
  } else if (IS("past")) {
    for (int turn = 0; turn < 1200; turn++) cuCtxCreate_v2(&out, 0, 0), cuCtxDestroy_v2(out), on_thread(visit);
    framework_start(), reset_and_read();
  } else if (IS("plug-ins")) {
    for (int at = 2; at < count; at++) {
      void *library = dlopen(arguments[at], RTLD_NOW);
      ((int (*)(void))dlsym(library, "framework_grow"))(), dlclose(library);
    }
  }
  puts("done");
}
