// -- base
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef void *Handle;
enum { ANY = -1 };
static int differences;

#define CHECK(call, expected) check(__LINE__, #call, call, expected, #expected)
static void check(int line, const char *call, int got, int expected, const char *name) {
  if (got == expected) printf("line %d: %s = %s\n", line, call, name);
  else if (expected == ANY) printf("line %d: %s = %d\n", line, call, got);
  else printf("line %d: %s = %d, DIFFERS from %s\n", line, call, got, name), differences++;
  fflush(stdout);
}

// Forks, and returns 1 in the child. The parent goes on once the child has called finish().
static int new_process(void) {
  int status = 1;
  pid_t child = fork();
  if (child == 0) return 1;
  if (child > 0) waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) printf("the process died of signal %d\n", WTERMSIG(status)), fflush(stdout);
  differences += status != 0;
  return 0;
}

static void finish(void) { _exit(differences > 0); }

static void *from_driver(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = driver ? dlsym(driver, name) : NULL;
  if (!function) fprintf(stderr, "this needs an NVIDIA driver: %s\n", dlerror()), exit(2);
  return function;
}
#define LOAD(function) *(void **)&function = from_driver(#function)
// -- threads
// Every thread walks through all the steps, and ON gives a block to one of them while the others wait.
static __thread long me;
static pthread_barrier_t turn;
static void (*steps)(void);
#define ON(thread) for (int mine = me == thread || wait_for_all(); mine; mine = wait_for_all())
static int wait_for_all(void) { return pthread_barrier_wait(&turn), 0; }

static void *walk(void *number) {
  me = (long)number;
  steps();
  while (me != 0) pause();
  return NULL;
}

static void on_threads(long count, void (*function)(void)) {
  pthread_t thread;
  steps = function;
  pthread_barrier_init(&turn, NULL, count);
  for (long number = 1; number < count; number++)
    if (pthread_create(&thread, NULL, walk, (void *)number)) perror("pthread_create"), _exit(2);
  walk(NULL);
}
// -- kernels
static const char PTX[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nop() { ret; }\n";
// -- spin
// One thread that stays busy for 2,000,000,000 cycles, which is about a second.
static const char SPIN_PTX[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry nop() { ret; }\n"
    ".visible .entry spin() { .reg .u64 a, b; .reg .pred p; mov.u64 a, %clock64;\n"
    "L: mov.u64 b, %clock64; sub.u64 b, b, a; setp.lt.u64 p, b, 2000000000; @p bra L; ret; }\n";
// -- time_launches
static int time_launches(Handle kernel, Handle stream) {
  struct timespec start, end;
  int result = 0;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int count = 0; count < 100 && !result; count++)
    if (!(result = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL))) result = cuStreamSynchronize(stream);
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("a launch and its sync: %.1f us\n", (end.tv_sec - start.tv_sec) * 1e4 + (end.tv_nsec - start.tv_nsec) / 1e5);
  return result;
}
// -- no_call
// The step makes no driver call here, so it cannot fail.
static int no_call(void) { return 0; }

// -- as_runtime
// The runtime reports CONTEXT_IS_DESTROYED as INVALID_CONTEXT.
static int as_runtime(int result) { return result == 709 ? 201 : result; }
// -- current_is
static int current_is(Handle expected) {
  Handle current = NULL;
  cuCtxGetCurrent(&current);
  return current == expected;
}
// -- stack_is
// Bottom first, and NULL ends the list. No call lists a stack, so it is popped, and pushed back if asked.
static int stack_is(int restore, Handle *expected) {
  static Handle stack[250001];
  int depth = 0, at = 0;
  while (cuCtxPopCurrent_v2(&stack[depth]) == 0) depth++;
  while (at < depth && expected[at] == stack[depth - 1 - at]) at++;
  int same = at == depth && !expected[at];
  while (restore && depth > 0) cuCtxPushCurrent_v2(stack[--depth]);
  return same;
}
// -- is_active
static int is_active(int device) {
  int flags = 0, active = 0;
  cuDevicePrimaryCtxGetState(device, &flags, &active);
  return active != 0;
}
// -- capture_status
// 0 for none, 1 for active and 2 for broken.
static int capture_status(Handle stream) {
  int status = 0;
  cuStreamIsCapturing(stream, &status);
  return status;
}
// -- release_all
// No call reads the primary's reference count, so its references are counted by releasing them.
static int release_all(int device) {
  int count = 0;
  while (cuDevicePrimaryCtxRelease_v2(device) == 0) count++;
  return count;
}
// -- shut_down_cuda
// Exit handlers run newest first. Ours is older than CUDA's, so it runs after that one, and holds the exit up.
static sem_t is_shut_down;
static void after_cuda(void) {
  sem_post(&is_shut_down);
  for (;;) pause();
}
static void *call_exit(void *unused) { exit(unused != NULL); }
static void outlive_cuda(void) { sem_init(&is_shut_down, 0, 0), atexit(after_cuda); }
static void shut_down_cuda(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, call_exit, NULL);
  while (sem_wait(&is_shut_down)) continue;
}
